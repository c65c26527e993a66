"""What a programming problem's statement shows about whether its tests can grade a program."""

import re
from dataclasses import dataclass

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n\n")
_VERB = r"\b(?:print|output|return|display|submit)"
_ALLOWS_ANY = re.compile(
    rf"{_VERB}(?: out)? any(?:one)?(?:\s*(?:[.,;)]|$)| of (?:them|these|those|such)"
    r"| (?:one|such|valid|correct|possible|optimal|suitable|solution|answer)\b)"
    r"|\bif (?:there (?:are|is|exists?) )?(?:several|multiple|many|different|more than one)\b"
    rf".{{0,200}}(?:{_VERB}|choose|find|give) (?:any\b(?! extra)|one\W*$|an arbitrary)"
    r"|\bany (?:of them|one|such|valid|correct)\b.{0,60}\b(?:accepted|will do|considered correct)"
    rf"|{_VERB}(?:ed)?\b(?:(?!\b(?:if|can|by|when|that|which|to)\b).){{0,80}}"
    r"\bin (?:any|arbitrary) order",
    re.IGNORECASE,
)
# A sentence on precision, or one that forbids something, allows no other output.
_OTHER_MATTER = re.compile(
    rf"\b(?:error|precision|tolerance|within)\b|(?:not|n't|never) {_VERB}", re.IGNORECASE
)


@dataclass(frozen=True)
class PromptFault:
    """Why right replies to a row's prompt may lose against its ground truth."""

    code: str
    fault: str
    effect: str
    fix: str
    example: str
    """What shows it in this row."""
    rejects: bool = False


def sentence_allowing_other_outputs(question: str) -> str | None:
    """The sentence, such as "print any of them", by which several outputs are right."""
    for sentence in (" ".join(each.split()) for each in _SENTENCE_END.split(question)):
        plain = sentence.replace("*", "")
        if _ALLOWS_ANY.search(plain) and not _OTHER_MATTER.search(plain):
            return sentence
    return None


def missing_names(question: str, names: set[str]) -> list[str]:
    """Those of the names that the statement does not mention."""
    # In Chinese and Japanese a name stands between other letters.
    words = {*re.findall(r"\w+", question), *re.findall(r"\w+", question, re.ASCII)}
    return sorted(names - words)
