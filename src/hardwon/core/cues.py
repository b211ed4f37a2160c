"""Whether a lesson names a command that is about to run, or an error that has just been printed."""

import errno
import re
from collections.abc import Collection, Sequence

from hardwon.core.commands import HAVE_SUBCOMMANDS, INTERPRETERS, invocations, is_instance_of, only_reads

_ORDINARY = (
    "at black build bundle cat check clean clear code command compose convert cut date deploy dev diff echo "
    "env exec exit expect export file find format free git go head help host id install join just kill last "
    "less link lint look make more next open paste patch play print read release reset run script serve "
    "service set setup sleep sort source split start sync tail task test time timeout top touch tree type "
    "wait watch which who yes"
)
_ORDINARY_WORDS = frozenset(_ORDINARY.split(" "))
"""Programs that a sentence names only in backticks, or together with an argument."""
_LINKS = "and are as because but can does for from has here in instead is never not on only or rather to with"
_LINKING_WORDS = frozenset(_LINKS.split(" "))
"""After `git` or `npm`, one of these is not a subcommand."""

_COMPLAINTS = (
    *("already", "cannot", "can't", "could not", "denied", "error", "exceeded", "exception", "fail", "fatal"),
    *(" fault", "invalid", "killed", "missing", "no match", "no module", "no space", "no such", "not "),
    *("refused", "rejected", "timed out", "too many", "unable", "undefined", "unknown", "unrecognized"),
    *("err!", "out of", "panic", "forbidden", "unauthorized", "unexpected", "unsupported", "segfault"),
)
_TELLING = ("denied", "exceeded", "fault", "refused", "timed out")
"""With one of these, two words are enough to recognise an error."""
_HEAD_CHARS, _TAIL_CHARS = 4000, 8000
_MAX_LINES, _MAX_LINE_CHARS = 12, 300

# `re` compiles these when they are first used, which for most tool calls is never.
_QUOTED = r"""(?s)```\w*\n(.*?)```|`([^`\n]+)`|"([^"\n]+)"|“([^”\n]+)”|(?<!\w)'([^'\n]+)'(?!\w)"""
_ERROR_NAME = (
    r"\b(?:[A-Z]\w+(?:Error|Exception)|ERR_\w+|(?!AES|ES2|ISO|PEP|RFC|RSA|SHA|[HR]S256|X509)[A-Z]{1,4}\d{3,5}"
    r"|(E(?!RROR)[A-Z_]{4,}))\b"
)
"""The group is a word such as `ENOENT`, which may also be a variable such as `EDITOR`."""
_VARYING = r"(?<![^\s'\"`(:=])(?:[\w.~-]*/)+|\b(?:0x)?(?=[a-f]*\d)[0-9a-f]+\b"
"""Folders, numbers and hashes, which differ from one time to the next."""


class Errors:
    """The lines of an output that may state an error, in the forms in which a lesson may have them."""

    def __init__(self, lines: Sequence[str]) -> None:
        self.lines = lines
        self.names = [
            found[0]
            for line in lines
            for found in re.finditer(_ERROR_NAME, line)
            if not found[1] or hasattr(errno, found[1]) or _complains(line)
        ]
        """Names and codes, such as `KeyError`, `ENOENT` and `TS2304`."""
        self.words = list(map(_words, lines))
        """Each line as the words that stay the same when its error comes again."""
        self.phrases = {phrase for line in self.words for phrase in _complaints_in(line.split())}
        """The runs of words that are enough to recognise an error."""


class Cues:
    """What a lesson quotes, and the rest of its text.

    `when` is the lesson's `provenance["when"]`, in which `reflect` quotes the failed command and its error.
    """

    def __init__(self, tactic: str, when: Sequence[str] = ()) -> None:
        commands, errors = ([text[1:-1] for text in when if text[:1] == text[-1:] == mark] for mark in '`"')
        found = [(groups[0] + groups[1], "".join(groups).strip()) for groups in re.findall(_QUOTED, tactic)]
        self._commands = [*commands, *(text for code, text in found if code or text not in _ORDINARY_WORDS)]
        self._errors = [*errors, *(text for _, text in found)]
        self._prose = re.sub(_QUOTED, " … ", tactic)
        # What is in quotation marks and is no error may be the user's own words about a command.
        said = (text for code, text in found if not code and not _complains(re.sub("(?i)do not", "", text)))
        self._sentences = " … ".join([self._prose, *said])

    def command_among(self, names: Collection[str]) -> str | None:
        """Return the most particular of a command line's `names` that the lesson is about."""
        subjects = set()
        for text in self._commands:
            if any(name.partition(" ")[0] in text for name in names):
                commands = invocations(text)
                main = [command for command in commands if not only_reads(command)] or commands
                subjects |= {name for *_, name in main if name == text or not _is_any_script(name)}
        meant = [name for name in names if any(is_instance_of(name, subject) for subject in subjects)]
        return max((name for name in names if name in meant or self._says(name)), key=len, default=None)

    def names(self, errors: Errors) -> bool:
        """Return whether the lesson quotes one of these errors, or words it in the same way."""
        if any(_is_quoted_from(text, errors) for text in self._errors):
            return True
        # The name of an error inside a longer quotation is not meant by itself.
        loose = " ".join([self._prose, *(text for text in self._errors if " " not in text)])
        if any(name in loose and re.search(rf"\b{name}\b", loose) for name in errors.names):
            return True
        prose = _words(self._prose) if errors.phrases and _complains(self._prose) else ""
        return any(phrase in prose for phrase in errors.phrases)

    def _says(self, name: str) -> bool:
        """Return whether a sentence names a command without quoting it, as in "Run pytest with -x"."""
        if name in _ORDINARY_WORDS:
            return False
        for spelling in {name} if name in INTERPRETERS else {name, name[0].upper() + name[1:]}:
            before, found, after = self._sentences.partition(spelling)
            while found:
                if _stands_alone(before[-1:], after) and not _is_subcommand(name, after):
                    return True
                before, found, after = after.partition(spelling)
        return False


def error_lines(output: str) -> list[str]:
    """Return the lines of an output that may state an error: its first, its last, and those that complain.

    The exit code is no guide, since a pipe hides it and not every agent tells it.
    """
    if len(output) > _HEAD_CHARS + _TAIL_CHARS:
        output = f"{output[:_HEAD_CHARS]}\n{output[-_TAIL_CHARS:]}"
    if "\x1b" in output:
        output = re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", output)
    lines = list(dict.fromkeys(line[:_MAX_LINE_CHARS] for line in output.splitlines() if line.strip()))
    complaints = [line for line in lines if _complains(line)]
    if len(complaints) > _MAX_LINES:
        complaints = complaints[: _MAX_LINES // 2] + complaints[-_MAX_LINES // 2 :]
    return list(dict.fromkeys([*complaints, *lines[:2], *lines[-2:]]))


def _is_any_script(name: str) -> bool:
    """What one script in `python -c` did says nothing about the next."""
    return name.partition(" ")[0] in INTERPRETERS or name.startswith("python3.")


def _is_quoted_from(text: str, errors: Errors) -> bool:
    """A quotation may be clipped, or have a placeholder. If it has few words, its numbers count too."""
    if not _is_telling(text):
        return False
    pieces = list(filter(str.strip, map(_words, re.split(r"…|\.\.\.|<\w+>", text))))
    if _is_telling("".join(pieces)):
        return any(all(piece in line for piece in pieces) for line in errors.words)
    return any(re.search(rf"(?i)(?<!\w){re.escape(text)}(?!\w)", line) for line in errors.lines)


def _is_telling(text: str) -> bool:
    return len(text.split()) > 2 or (len(text.split()) == 2 and _complains(text))


def _complains(text: str) -> bool:
    lower = text.lower()
    return any(complaint in lower for complaint in _COMPLAINTS)


def _complaints_in(words: Sequence[str]) -> list[str]:
    pairs = [f" {' '.join(words[start : start + 2])} " for start in range(len(words) - 1)]
    triples = [f" {' '.join(words[start : start + 3])} " for start in range(len(words) - 2)]
    fours = [f" {' '.join(words[start : start + 4])} " for start in range(len(words) - 3)]
    return [
        *(pair for pair in pairs if any(pair.endswith(f" {word} ") for word in _TELLING)),
        *(run for run in triples if run.endswith(" not found ") or run.startswith((" no ", " out of "))),
        *filter(_complains, fours),
    ]


def _words(text: str) -> str:
    """Return the words of a text that do not vary, with a space on either side of each."""
    words = re.findall(r"\w+", re.sub(_VARYING, " ", text.casefold()))
    return f" {' '.join(words)} "


def _stands_alone(before: str, after: str) -> bool:
    """Return whether a name between these texts is a whole word, unlike the `pytest` of `pytest.ini`."""
    return not re.match(r"[A-Za-z0-9_.-]", before) and not re.match(r"[./-]?[A-Za-z0-9_]", after)


def _is_subcommand(name: str, after: str) -> bool:
    word = after[1:].partition(" ")[0].rstrip(".,;:!?")
    follows = name in HAVE_SUBCOMMANDS and after[:1] == " " and word.isascii() and word[:1].isalpha()
    return follows and word not in _LINKING_WORDS
