"""The English phrases that show a correction, a false assumption or giving up in a message."""

import re

_SEARCHED_CHARS = 1200
_BLUNT_NO = re.compile(
    r"(?i)\s*(?:no+|nope|wrong|stop|wait|actually)\s*[,.!:;—-](?!\s*(?:thanks|thank you|that's all))"
)
_CORRECTION = re.compile(
    r"(?i)^\W*(?:(?:no|please|and),? )?(?:(?:don'?t|do not|never|always) (?!worry|mind|know)|stop \w+ing\b)"
    r"|\b(?:that'?s|that is|this is|it'?s) (?:wrong|incorrect|not (?:what|how|right|correct|the))"
    r"|\bI (?:already )?(?:said|told you|asked (?:you|for))\b|\bnot what I\b|\bwhy (?:did|would|are) you\b"
    r"|\byou (?:should(?:n'?t| not| have)|forgot|broke|keep|missed|ignored|were supposed|must not)\b"
    r"|\b(?:use|uses|run) [^.\n]{1,60}(?:,? not | instead\b)|\bwe (?:never|always|don'?t|do not|only) \w+"
    r"|\b(?:revert|undo) (?:that|this|it)\b"
)
_ASSUMPTION_HINTS = ("assum", "turns out", "turned out", "was wrong", "mistak", "i thought", "i expected")
_ASSUMPTION = re.compile(
    r"(?i)\bI (?:had |wrongly |incorrectly |mistakenly )?(?:assumed|thought)\b|\bI was (?:wrong|mistaken)\b"
    r"|\bturn(?:s|ed) out\b|\bmy mistake\b|\bassumption (?:\w+ ){0,8}(?:was|is) (?:wrong|false|incorrect)"
    r"|\bI expected [^.\n]{1,120}, but\b"
)
_GIVING_UP = re.compile(
    r"(?i)\bI(?:'m| am| was|'ve been| have been) (?:still )?(?:unable|not able) to\b|\bgiv(?:e|ing) up\b"
    r"|\bI (?:cannot|can'?t|could not|couldn'?t|wasn'?t able to) "
    r"(?:\w+ly )?(?:complete|finish|fix|solve|resolve|proceed|continue|get|make|find a way|figure)\b"
)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n+")
_KEY_WORD = re.compile(r"\w[\w./-]*\w")
_FILLER = """no nope not never don dont do does did stop wait wrong actually again already always please told
said asked tell you your we our us it its is are was that this these the an and or but to of in on for with
here there use uses used using run instead should must have keep why what how only just me my so as be at repo
repository project time times"""


def is_correction(text: str, *, answers_a_question: bool) -> bool:
    """Return whether the user corrects the agent.

    Only the opening counts, because a long message is more often a new task or something pasted.
    """
    opening = text[:300].replace("’", "'")
    return bool(_CORRECTION.search(opening) or (not answers_a_question and _BLUNT_NO.match(opening)))


def key_words(correction: str) -> frozenset[str]:
    """Return the words of a correction that say what it is about."""
    words = set(_KEY_WORD.findall(correction.casefold())).difference(_FILLER.split())
    return frozenset(word.removesuffix("s") if len(word) > 3 else word for word in words)


def say_the_same(first: frozenset[str], second: frozenset[str]) -> bool:
    """Return whether two corrections with these `key_words` are about the same thing."""
    shared = len(first & second)
    return shared > 0 and 3 * shared >= 2 * min(len(first), len(second)) and 3 * shared >= len(first | second)


def admits_false_assumption(text: str) -> bool:
    """Return whether the agent says that it had assumed something untrue."""
    opening = text[:_SEARCHED_CHARS].lower()
    for hint in _ASSUMPTION_HINTS:  # These are far quicker than the pattern, and most messages have none.
        if hint in opening:
            return _ASSUMPTION.search(opening) is not None
    return False


def gives_up(text: str) -> bool:
    """Return whether the agent says that it cannot do the task."""
    return _GIVING_UP.search(text[:_SEARCHED_CHARS].replace("’", "'")) is not None


def admission_in(text: str) -> str:
    """Return the sentence that admits a false assumption or gives up, and the next, which often says why."""
    sentences = _SENTENCE_END.split(text[: 2 * _SEARCHED_CHARS].strip())
    admissions = (i for i, words in enumerate(sentences) if _ASSUMPTION.search(words) or gives_up(words))
    start = next(admissions, 0)
    return " ".join(sentences[start : start + 2])
