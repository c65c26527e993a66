"""Whether a reply stands by its final answer, takes it back, or offers others beside it."""

import functools
import itertools
import re
from collections.abc import Iterator, Sequence

from verl_assets.shipped.decoration import folded, undecorated
from verl_assets.shipped.marks import NEARBY, Mark, Place, text_before

_UNIT = r"(?: ?%|(?: [a-z]+){1,2})?"
_KINDS = re.compile(
    rf"(?P<whole>(?:[a-z] ?= ?)?-?\d+(?:,\d{{3}})*{_UNIT})|(?P<decimal>-?[\d,]*\.\d+{_UNIT})"
    r"|(?P<letter>\(?[A-Z]\)?|[A-Z][.)] .*)|(?P<name>[A-Z][^\W\d]+(?: [^\W\d]+){0,2})"
    r"|(?P<word>[^\W\d]+(?: [^\W\d]+)?)"
    r"|(?P<formula>(?=.*[\d\\])(?:\\[A-Za-z]+(?![A-Za-z])|(?![a-z]{3}| is )[^=\\])+)"
)
_MATHEMATICAL = {"whole", "decimal", "formula"}

_OR = r"\b(?:or|maybe|perhaps|possibly|alternatively|otherwise)\b|或者?|也可能是|または"
_HEDGE = re.compile(
    rf"(?i){_OR}|\b(?:either|also|might|may|could|unless|if(?! we| you)|guess|probably|think"
    r"|another|others|possib\w+|option|candidate)\b"
)
RETRACTION = re.compile(
    r"(?i)\b(?:wait|oops|mistake|wrong|incorrect|error|correction|recheck|misread|miscalculated"
    r"|actually|sorry|not (?:right|correct))\b|\bno,|不对|错了"
)
_SECOND_THOUGHT = (
    r"wait|no|actually|oops|sorry|hold on|never mind|my (?:bad|mistake)|correction"
    r"|I apologi[sz]e|on (?:second thought|reflection)"
)
_DENIAL = re.compile(
    r"(?i)(?-i:[$* ]*(?:[a-z]+ ){0,3}[a-z]+[.!])??\W*"
    rf"(?:(?:{_SECOND_THOUGHT}|but|however|hmm|well|等等)\W+)*"
    r"(?:(?:(?:that|this|it|which|my|the above)(?: answer)?\W+)?"
    r"(?:(?:is|was|s|would be|seems) (?:wrong|incorrect|a mistake)"
    r"|(?:(?:is|was|s|would be|seems) not|isn't|does(?:n't| not) (?:look|seem)) "
    r"(?:right|correct|the answer))"
    r"|(?:that|this|it) (?:cannot|can't) be(?: right| correct|\.)"
    r"|I (?:made (?:a mistake|an error)|was wrong|mis(?:read|counted|calculated))"
    r"(?![^.\n]*\b(?:earlier|before|at first|previous|initial))"
    r"|I (?:do not|don't) know|I (?:cannot|can't) (?:solve|answer)|scratch that"
    r"|ignore that[.,:!]|不对|(?:(?:the|final) )*answer\W+cannot be determined)"
)
_NEGATION = re.compile(
    r"(?i)(?:\b(?:is|be|it's|definitely) not|isn't|can(?:not|'t) be|不是|\bwrong|\bincorrect)"
    r"[ $*\\(]*$"
)
_DOUBT = re.compile(rf"(?i){_OR}|not|n['\u2019]t|and|不是")
_CALLED_THE_ANSWER = re.compile(r"(?i)(?<!intermediate )(?<!partial )\banswer(?: \d| is)?\W*$")
_CALCULATION = re.compile(r"[\w)}] ?(?:[-+*/^]|\\cdot|\\times) ?[\d(\\{]|\\[dt]?frac|\\sqrt")
_SENTENCE_END = re.compile(r"[.!?]\$*\s|\u3002|\n\n|\\\]")
_FILLER = re.compile(
    r"(?i)\\[a-z]+|\b(?:and|the|it|is|are|be|we|get|have|result|value|solution|then|hmm)\b"
)
_VALUE = (
    r"(?P<value>(?:(?![.,;!?)](?:\s|$)| or | instead| too| because| since| in total| after all)"
    r"[^\n]){1,60}\)??)"
)
_CORRECTION = re.compile(
    rf"(?i)\b(?:(?:{_SECOND_THOUGHT}|th(?:at|is)(?: is|'s) (?:wrong|incorrect))\W{{1,6}}"
    r"(?:I think )?(?:make that|(?:it|the (?:correct )?(?:result|value))(?:'s| is| should be))"
    rf"|(?-i:It)(?:'s| is)(?= actually)|I meant)(?: actually)? {_VALUE}"
)
_ALTERNATIVE_AFTER = re.compile(
    r"(?i)(?P<unit>\W{0,4}(?:%|[a-z]+\b))??\W{0,12}?"
    r"(?:(?:but|though|although|and|it|that|the answer)\W{1,3}){0,3}"
    rf"(?:(?:{_OR}|\b(?:could|might|may|unless|{_SECOND_THOUGHT})\b)[\s,:.]{{0,4}}){{1,3}}"
    rf"(?:\s?\b(?:else|also|even|rather|be|it's|it|is|could|might|should"
    rf"|I meant?|the answer)\b){{0,4}}"
    rf"\s*{_VALUE}"
)
_LISTED_AFTER = re.compile(
    r"[$* ]*(?:[,/\n(]|and )\s*(?P<value>\d+|[A-Z])"
    r"(?:[$*.]*(?:[,\n]|$)| (?:is|(?:could|might|may) be) (?:also|possible))"
)
_ALTERNATIVE_BEFORE = re.compile(
    r"(?:^|\n|(?:\b(?:is|be|[Ee]ither)|:) (?:\d+, )*)[$*]*"
    r"(?P<value>-?\d+(?:\.\d+)?|\([A-Z]\)|[A-Z][^\W\d]*)[$*]*"
    rf"(?:,?\s*(?:(?i:{_OR})\s*){{1,2}}|(?<=\b[A-Z]) and )(?:[$*]|\\\()*$"
)


def is_all_it_says(reply: str, mark: Mark) -> bool:
    """A shortcut for the usual reply, which ends in its one mark with no doubt just before it."""
    is_last = not reply[mark.end :].strip(" .$\n") and Place.PROSE not in mark.places
    return is_last and not _DOUBT.search(reply, max(mark.start - 30, 0), mark.start)


def is_denied(reply: str, final: Mark) -> bool:
    """Tells whether the words beside a mark say that it is wrong."""
    before, after = _around(reply, final)
    return bool(_NEGATION.search(before) or _DENIAL.match(after))


def _around(reply: str, mark: Mark) -> tuple[str, str]:
    return folded(text_before(reply, mark.start)), folded(reply[mark.end : mark.end + NEARBY])


@functools.lru_cache(maxsize=64)
def _kind(answer: str) -> str:
    """Tells a number, a formula, a letter and a name apart. A sentence has no kind."""
    kind = _KINDS.fullmatch(undecorated(answer[:NEARBY]).rstrip(".,;"))
    return str(kind.lastgroup) if kind else ""


def competes(other: Mark, final: Mark) -> bool:
    """Tells whether `other` could answer the same question, unlike "the answer is correct"."""
    if other.places == (Place.HASHES,) and not re.search(r"\d", other.text):
        return False  # a heading
    return _are_rivals(_kind(other.text), _kind(final.text))


def _are_rivals(other: str, final: str) -> bool:
    if {other, final} <= _MATHEMATICAL:
        return (other, final) != ("decimal", "formula")  # which is its rounded value
    return other == final != ""


def still_standing(reply: str, found: list[Mark], places: Sequence[Place]) -> Iterator[str]:
    """Yields the earlier marks that are neither taken back nor steps on the way to the last."""
    final = found[-1]
    rivals = [
        mark
        for mark, following in itertools.pairwise(found)
        if _may_stand(mark, reply[mark.end : following.start], final, places)
    ]
    is_past_a_step = False
    for mark, following in reversed(list(itertools.pairwise([*rivals, final]))):
        between = reply[mark.end : following.start]
        # Without a word between them, as in `A) ... B) ...`, two answers are only a list.
        is_list = not re.search(r"=|[a-z]|[^\W\d]{2}", between)
        is_hedge = is_list or bool(_HEDGE.search(_last_sentence(between).rpartition(", so")[2]))
        if RETRACTION.search(between) and not is_hedge:
            return
        if set(mark.places) & set(places) and _is_called_the_answer(reply, mark):
            yield mark.text
        elif not is_past_a_step:
            is_past_a_step = not is_hedge and _moves_on(
                text_before(reply, mark.start), between, mark
            )
            if not is_past_a_step:
                yield mark.text


def _may_stand(mark: Mark, after: str, final: Mark, places: Sequence[Place]) -> bool:
    """Tells whether an earlier mark holds an answer, unlike "Answer: let us count the rows"."""
    if not set(mark.places) & set(places):
        return competes(mark, final) and _kind(mark.text) == _kind(final.text)
    is_enclosed = mark.places[-1] in (Place.BOX, Place.TAGS)
    return is_enclosed or competes(mark, final) or not re.search(r"\w", _HEDGE.sub("", after))


def _is_called_the_answer(reply: str, mark: Mark) -> bool:
    if mark.places[0] in (Place.TAGS, Place.HASHES):
        return True
    lead_in = text_before(reply, mark.start)
    if mark.places[0] is Place.BOX:
        return bool(_CALLED_THE_ANSWER.search(lead_in))
    return bool(_CALLED_THE_ANSWER.search(f"{lead_in}answer"))


def _moves_on(lead_in: str, between: str, mark: Mark) -> bool:
    """Tells whether the text after a mark calculates, or turns to another quantity."""
    earlier, later = (
        set(re.findall(r"[^\W\d_]+", _FILLER.sub(" ", _last_sentence(text)).lower()))
        for text in (lead_in, between)
    )
    is_new_subject = mark.places == (Place.BOX,) and not later <= earlier
    is_concluded = mark.places == (Place.BOX,) and re.search(r"(?i)\b(?:final|so\b|step)", between)
    return bool(is_new_subject or is_concluded or _CALCULATION.search(between))


def _last_sentence(text: str) -> str:
    return _SENTENCE_END.split(text[-NEARBY:].rstrip("$\\[( \n"))[-1]


def alternatives(reply: str, final: Mark) -> Iterator[str]:
    """Yields the unmarked answers that are offered beside the final one: `41 or \\boxed{42}`."""
    before, after = _around(reply, final)
    for corrected in list(_CORRECTION.finditer(folded(reply[final.end :])))[-1:]:
        if _are_rivals(_kind(corrected["value"]), _kind(final.text)):
            yield corrected["value"]
    offered = _ALTERNATIVE_AFTER.match(after)
    if offered and _are_rivals(_kind(offered["value"]), _kind(final.text)):
        # `\boxed{90} minutes, or 2 hours` and `\boxed{0.5}, or 50%` say one thing in two units.
        unit = re.search(r"(?:%| [a-z]+)$", undecorated(offered["value"]))
        own = f"{undecorated(final.text)} {offered['unit'] or ''}"
        is_number = _kind(offered["value"]) in ("whole", "decimal")
        if not is_number or (unit[0].strip() in own if unit else "%" not in own):
            yield offered["value"]
    for bare in (_LISTED_AFTER.match(after), _ALTERNATIVE_BEFORE.search(before)):
        if bare and _kind(bare["value"]) == _kind(final.text):
            yield bare["value"]
    above = before.strip().rpartition("\n")[2]
    if (
        final.places == (Place.PROSE,)
        and above[-1:].isalnum()
        and _kind(above) == _kind(final.text) != ""
    ):
        yield above
