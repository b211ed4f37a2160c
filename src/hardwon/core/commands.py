"""The programs that a shell command line runs, by the names under which people write about them."""

import re
from collections.abc import Container

INTERPRETERS = frozenset(["bash", "deno", "node", "perl", "php", "python", "python3", "ruby", "sh", "zsh"])
"""Programs that run the script which they are given."""
_SUBCOMMANDS = (
    "apt apt-get aws brew bun bundle cargo composer conda docker docker-compose dotnet gcloud gh git go "
    "gradle gradlew hatch helm just kubectl make mvn npm pdm pip pip3 pipenv pipx pnpm podman poetry rails "
    "rake systemctl terraform uv yarn"
)
HAVE_SUBCOMMANDS = frozenset(_SUBCOMMANDS.split(" "))
"""Programs whose first argument says what they do, so that `git push` is not `git status`."""

_READING = "awk cat cd diff echo find grep head jq less ls nl printf pwd rg sed sort tail tee tree wc which"
_ALSO_READING = "bat column comm cut egrep fd hardwon sleep strings tac tr uniq yq zcat"
_GIT_READING = ("blame", "diff", "grep", "log", "ls-files", "show", "status")
_READERS = frozenset([*_READING.split(), *_ALSO_READING.split(), *(f"git {verb}" for verb in _GIT_READING)])
_EVERYDAY = frozenset([*_READING.split(), "chmod", "cp", "export", "kill", "mkdir", "mv", "rm", "source"])
"""These run all the time, so a lesson about `sed -i` is not one about every `sed`."""
_SHORT_FORMS = {
    **{program: {"-R": "-r", "--recursive": "-r", "--force": "-f"} for program in ("cp", "rm")},
    "sed": {"--in-place": "-i"},
}
_WRAPPERS = {
    **dict.fromkeys(("builtin", "command", "nice", "nohup", "setsid", "unbuffer"), ""),
    "doas": "-u",
    "env": "-C -u --chdir --unset",
    "exec": "-a",
    "ionice": "-c --class",
    "stdbuf": "-e -i -o",
    "sudo": "-D -g -p -u --chdir --group --user",
    "time": "-f -o --format --output",
    "timeout": "-k -s --kill-after --signal",
    "watch": "-n --interval",
    "xargs": "-E -I -a -d --arg-file --delimiter",
}
"""Programs that only run another command, each with its options whose value may be other than a number."""
_RUNNERS = frozenset(
    {
        *("bunx", "npx", "uvx", "bundle exec", "hatch run", "npm exec", "pdm run", "pipenv run"),
        *("pipx run", "pnpm dlx", "pnpm exec", "poetry run", "uv run"),
    }
)
"""What follows one of these is another command."""
_IN_A_CONTAINER = ("docker exec", "docker-compose exec", "docker-compose run", "podman exec")
"""What follows one of these is a container's name, and then another command."""
_RUN_SCRIPTS = ("bun run", "npm run", "pnpm run", "yarn run")
_TAKE_A_VALUE = frozenset(
    [
        *("-C", "-c", "-f", "-p", "-u", "--cwd", "--dir", "--directory", "--extra", "--filter", "--group"),
        *("--package", "--prefix", "--project", "--python", "--with"),
        *("--env", "--env-file", "--from", "--user", "--workdir"),
    ]
)
_TAKE_A_VALUE_IN_A_CONTAINER = _TAKE_A_VALUE | {"-e", "-v", "-w", "--name", "--volume"}
_KEYWORDS = frozenset(["!", "$", "{", "do", "elif", "else", "if", "then", "until", "while"])
_NO_PROGRAMS = frozenset(["case", "done", "esac", "false", "fi", "for", "test", "true"])
_MAX_CHARS, _MAX_WORDS = 20_000, 24
_TOKEN = re.compile(
    r"""\\\n|#.*|\d*(?:[<>]+&?|&>)[ \t]*[^\s;&|()]*|([;&|()`\n])"""
    r"""|((?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^\s;&|()`<>])+)"""
)
"""A continuation, a comment or a redirection; or else a separator; or else a word."""


def invocations(line: str) -> list[list[str]]:
    """Return the names of each command in a line, from the most general to the most particular.

    `cd web && uv run pytest -x` gives `["cd", "cd web"]` and `["uv", "uv run", "pytest"]`.
    """
    if "<<" in (line := line[:_MAX_CHARS]):  # The body of a here-document is data.
        line = re.sub(r"""(?s)(?<!<)<<-? ?['"]?(\w+)['"]?([^\n]*)\n.*?(?:\n\s*\1\b|\Z)""", r"\2", line)
    found: list[list[str]] = []
    words: list[str] = []
    for separator, word in _TOKEN.findall(f"{line}\n\n"):
        if word and (words or word not in _KEYWORDS):
            words.append(word[1:-1] if word[0] in "'\"" and word[0] == word[-1] else word)
        elif separator and words:
            found += _invocations_of(words[:_MAX_WORDS])
            words = []
    return [names for names in found if names]


def only_reads(names: list[str]) -> bool:
    """Return whether a command only shows text, in which an error is a quotation."""
    return not _READERS.isdisjoint(names)


def is_instance_of(name: str, subject: str) -> bool:
    """Return whether a name is `subject`, or has all of its short options, as `rm -vfr` has of `rm -rf`."""
    (program, _, given), (other, _, wanted) = name.partition(" "), subject.partition(" ")
    are_options = program == other and _are_short_options(program, given, wanted)
    return name == subject or (are_options and set(wanted) <= set(given))


def _invocations_of(words: list[str]) -> list[list[str]]:
    while words and ("=" in words[0] or words[0][:1].isdigit()):  # A variable, or the seconds of `timeout`.
        words = words[1:]
    program = words[0].rpartition("/")[2] if words else ""
    if not program[:1].isalnum() or " " in program or words[0] in _NO_PROGRAMS:
        return []
    names, arguments = [program], words[1:]
    if program in _EVERYDAY:
        telling = [*_joined_options(program, arguments), *arguments[:3][::-1]]
        return [[program, *(f"{program} {word}" for word in telling)]]
    if program == "command" and arguments[:1] in (["-v"], ["-V"]):  # It only looks a program up.
        return [[program, f"{program} {arguments[0]}"]]
    if program in _WRAPPERS:
        return _run_by(names, _operands(arguments, _WRAPPERS[program].split()))
    if program in INTERPRETERS or program.startswith("python3."):
        return _interpreted(program, arguments)
    arguments = _operands(arguments)
    if program == "make" and arguments:
        return [[program, f"make {target}"] for target in _targets(arguments)] or [names]
    if program in HAVE_SUBCOMMANDS and arguments:
        names.append(f"{program} {arguments[0]}")
        if names[-1] in _IN_A_CONTAINER:
            return _run_in_a_container(names, arguments[1:])
        arguments = _operands(arguments[1:])
    if names[-1] == "docker compose" and arguments[:1] in (["exec"], ["run"]):
        return _run_in_a_container(names, arguments[1:])
    if names[-1] in _RUN_SCRIPTS and arguments:  # `npm run test` is also `npm test`.
        names += [f"{names[-1]} {arguments[0]}", f"{program} {arguments[0]}"]
    return _run_by(names, arguments) if names[-1] in _RUNNERS else [names]


def _interpreted(program: str, arguments: list[str]) -> list[list[str]]:
    """Return what an interpreter runs, after its own options: a script, a module, or a shell's commands."""
    is_shell = program.endswith("sh")
    while arguments and arguments[0].startswith("-"):
        option, *arguments = arguments
        if is_shell and option[:2] != "--" and "c" in option and arguments:
            return invocations(arguments[0])
        if option == "-" or (option in ("-c", "-e") and not is_shell):
            return [[program, f"{program} {option}"]]
        if option == "-m" and not is_shell:
            return _run_by([program], arguments)
        if option in ("-W", "-X", "-r", "--import", "--require") or (is_shell and option.endswith("o")):
            arguments = arguments[1:]
    return _run_by([program], arguments[:1])


def _targets(arguments: list[str]) -> list[str]:
    """Return the arguments of `make` that are neither options nor variables."""
    targets = []
    while arguments := _operands(arguments):
        word, *arguments = arguments
        targets += [word] if "=" not in word else []
    return targets


def _run_by(runner: list[str], words: list[str]) -> list[list[str]]:
    return [runner + names for names in _invocations_of(words)] or [runner]


def _run_in_a_container(runner: list[str], arguments: list[str]) -> list[list[str]]:
    return _run_by(runner, _operands(arguments, _TAKE_A_VALUE_IN_A_CONTAINER)[1:])


def _joined_options(program: str, arguments: list[str]) -> list[str]:
    """Return a command's short options as one word, such as `-rf` for `-R --force`, if that is new."""
    options = (_SHORT_FORMS.get(program, {}).get(word, word) for word in arguments)
    letters = "".join(option[1:] for option in options if _are_short_options(program, option))
    return [f"-{letters}"] if letters and f"-{letters}" not in arguments[:3] else []


def _are_short_options(program: str, *words: str) -> bool:
    """`find` writes its long options with one dash."""
    return program != "find" and all(word[:1] == "-" and word[1:].isalpha() for word in words)


def _operands(arguments: list[str], take_a_value: Container[str] = _TAKE_A_VALUE) -> list[str]:
    """Return the arguments from the first that is not an option, an option's number, or `+nightly`."""
    while arguments and (arguments[0].startswith(("-", "+")) or arguments[0].isdigit()):
        arguments = arguments[2 if arguments[0] in take_a_value else 1 :]
    return arguments
