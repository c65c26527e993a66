"""Finding the answers that a reply gives. Every scorer, `reward.extract` and `review` look here.

`marks` lists what a reply marks as an answer. `final_answers` tells the last one, and the hedges
that stand beside it, from the steps and drafts that came before.
"""

import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from enum import Enum
from typing import NamedTuple


class Place(Enum):
    """How a reply marks an answer."""

    TAGS = "<answer>"
    BOX = "\\boxed"
    HASHES = "####"
    LABEL = "Answer:"
    PHRASE = "answer is"
    PROSE = ""
    """No marker: the reply's closing words."""


class Mark(NamedTuple):
    """One marked answer, and where in the reply it stands."""

    text: str
    places: tuple[Place, ...]
    """The outermost first: `Answer: \\boxed{4}` has two."""
    start: int
    end: int


_NEARBY = 200
_FOLDED = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans(
    "\u3002\u3001\u3000\u2212\u2018\u2019\u201c\u201d\u300c\u300d\u300e\u300f\u3010\u3011",
    '., -\'\'""""""[]',
)

_BOX = re.compile(r"\\(?:boxed|fbox)(?![A-Za-z])\s*")
_BRACE = re.compile(r"\\.|[{}]", re.DOTALL)
_UNBRACED = re.compile(r"[^$\n]*")
_MARKER = re.compile(
    rf"(?=[<\\#Aa答正])(?:(?P<TAGS><answer>)|(?P<BOX>{_BOX.pattern})|(?P<HASHES>#{{4,}}(?![#\"'`]))"
    r"""|(?P<LABEL>(?:\b(?i:answer)|答案|答え|正解)[*"']{0,3} ?[:\uff1a])"""
    r"|(?P<PHRASE>(?:\b(?i:answer\*{0,2} (?:is|would be|will be))\b|答案[是为為选]|(?:答え|正解)は)"
    r"\*{0,2} ?[:\uff1a]?))"
)
_SUPPOSED = re.compile(
    r"(?i)\b(?:if|whether|suppose|assume|assuming)\b"
    r"(?:(?: that)? (?:the|our|my) answer is|[^.\n]* answer would be)\W*$"
)
_TO_THE_ANSWER = re.compile(r"(?i)(?:[\s:]|\*\*(?=\s)|\\\[|\$\$|```\w*|(?:final )?answer\**\n)*")
_ONLY_LEADS_ON = re.compile(
    r"(?i)(?:\W|so|thus|therefore|hence|the|my|our|final|correct|最终|正确)*"
)
_HEADING = re.compile(
    r"(?i)[*_ ]*(?:\d[.)] +\S|(?:step|part|case|conclusion|solution|explanation|summary)\b"
    r"|[^\W\d].*:\**$)"
)
_MORE_BELOW = re.compile(r"[^\n]{0,300}\n\s*\S")
_REMARK = re.compile(
    r"(?:(?<=[\d$*)}%\"])|(?<=[a-z]{3}))[.!]\**(?= +[A-Z(][a-z ])|\u3002"
    r"|,? (?:because|since)\b|, (?:as|which|but|so) | [-\u2013\u2014] (?=[A-Za-z]{2,} )"
    r"| \((?![^()]{0,200}(?:illion|thousand|hundred))(?=[^()]{0,200}(?:=|(?<![\\\w])[a-z]{2,} \w))"
)

_DECORATION = re.compile(r"\\(?:text[a-z]{0,6}|math[a-z]{2}|mbox)\b|\\[()\[\],!$ ]|[*${}`\"]")
_WRAPPED = re.compile(
    r"(?s)(\*{1,3}|__|`+|\${1,2}|\"|')(.+)\1|\\[(\[](.+)\\[)\]]"
    r"|\*\*(.+)|(.+)\*\*|(.+?) ?(?:\.|です|(?<=[a-z]{2})!)"
    r"|\\(?:text[a-z]{0,6}|math[a-z]{2}|mbox) ?\{(.+)\}|\\?\$(-?\d[\d,.]*)"
)
_UNIT = r"(?: ?%|(?: [a-z]+){1,2})?"
_KINDS = re.compile(
    rf"(?P<whole>(?:[a-z] ?= ?)?-?\d+(?:,\d{{3}})*{_UNIT})|(?P<decimal>-?[\d,]*\.\d+{_UNIT})"
    r"|(?P<letter>\(?[A-Z]\)?|[A-Z][.)] .*)|(?P<name>[A-Z][^\W\d]+(?: [^\W\d]+){0,2})"
    r"|(?P<word>[^\W\d]+(?: [^\W\d]+)?)"
    r"|(?P<formula>(?=.*[\d\\])(?:\\[A-Za-z]+(?![A-Za-z])|(?![a-z]{3})[^=\\])+)"
)
_MATHEMATICAL = {"whole", "decimal", "formula"}
_PLACEHOLDER = re.compile(r"(?i)[\s.?_…]*|\\[lc]?dots|\\phantom.*|\W*(?:your |final )*answer\W*")

_OR = r"\b(?:or|maybe|perhaps|possibly|alternatively|otherwise)\b|或者?|也可能是|または"
_HEDGE = re.compile(
    rf"(?i){_OR}|\b(?:either|also|might|may|could|unless|if(?! we| you)|guess|probably|think"
    r"|another|others|possib\w+|option|candidate)\b"
)
_RETRACTION = re.compile(
    r"(?i)\b(?:wait|oops|mistake|wrong|incorrect|error|correction|recheck|misread|miscalculated"
    r"|actually|sorry|not (?:right|correct))\b|\bno,|不对|错了"
)
_DENIAL = re.compile(
    r"(?i)\W*(?:(?:but|no|wait|however|actually|hmm|oops|sorry|well"
    r"|on (?:second thought|reflection))\W+)*"
    r"(?:(?:(?:that|this|it|which)(?: answer)?\W+)?(?:is|was|s|would be|seems) "
    r"(?:wrong|incorrect|not (?:right|correct|the answer)|a mistake)"
    r"|(?:that|this|it) (?:cannot|can't) be(?: right| correct|\.)|I made (?:a mistake|an error)"
    r"|I (?:do not|don't) know|I (?:cannot|can't) (?:solve|answer)|scratch that|不对"
    r"|(?:(?:the|final) )*answer\W+cannot be determined)"
)
_NEGATION = re.compile(
    r"(?i)(?:\b(?:is|be|it's|definitely) not|isn't|cannot be|不是|\bwrong|\bincorrect)[ $*\\(]*$"
)
_DOUBT = re.compile(rf"(?i){_OR}|not|n't|and|不是")
_CALLED_THE_ANSWER = re.compile(r"(?i)(?<!intermediate )(?<!partial )\banswer(?: \d| is)?\W*$")
_CALCULATION = re.compile(r"[\w)}] ?(?:[-+*/^]|\\cdot|\\times) ?[\d(\\{]|\\[dt]?frac|\\sqrt")
_SENTENCE_END = re.compile(r"[.!?]\$*\s|\u3002|\n\n|\\\]")
_FILLER = re.compile(
    r"(?i)\\[a-z]+|\b(?:and|the|it|is|are|be|we|get|have|result|value|solution|then|hmm)\b"
)
_VALUE = r"(?P<value>(?:(?![.,;!?)](?:\s|$)| or | instead| too)[^\n]){1,60}\)??)"
_ALTERNATIVE_AFTER = re.compile(
    r"(?i)(?P<unit>\W{0,4}(?:%|[a-z]+\b))??\W{0,12}?"
    r"(?:(?:but|though|although|and|it|that|the answer)\W{1,3}){0,3}"
    rf"(?:(?:{_OR}|\b(?:could|might|may|actually|wait|no|sorry|unless)\b)[\s,:.]{{0,4}}){{1,3}}"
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


def folded(text: str) -> str:
    """Replaces full-width letters, and Chinese, Japanese and curly punctuation, with ASCII."""
    return text if text.isascii() else text.translate(_FOLDED)


def undecorated(text: str) -> str:
    """Removes all Markdown, dollar signs and LaTeX that only changes the look."""
    return _DECORATION.sub("", folded(text)).strip()


def spellings(answer: str) -> Iterator[str]:
    """Yields the answer as written, and then without each layer of bold, quotes or `\\text{}`.

    The ground truth may have such a layer of its own, so each of them is worth comparing.
    """
    yield answer
    for _ in range(6):
        if not (wrapped := _WRAPPED.fullmatch(answer)):
            return
        yield (answer := wrapped[wrapped.lastindex or 0].strip())


def last_box(text: str) -> Mark | None:
    """Returns the last box as it is written. One that is never closed ends past the text."""
    openings = list(_BOX.finditer(text))
    return _box(text, *openings[-1].span()) if openings else None


def marks(reply: str) -> list[Mark]:
    """Returns the marked answers in order. A reply that is cut off inside a box has none."""
    found: list[Mark] = []
    # The markers of a line such as `#### Answer: \boxed{4}` all point at one answer.
    outer: tuple[Place, ...] = ()
    has_closing_tag = "</answer>" in reply
    start, following = 0, _MARKER.search(reply)
    while marker := following:
        place = Place[str(marker.lastgroup)]
        places, start, outer = (*outer, place), start if outer else marker.start(), ()
        if place is Place.BOX:
            box = _box(reply, *marker.span())
            if box.end > len(reply):
                return []
            found.append(Mark(box.text.strip(), places, start, box.end))
            following = _MARKER.search(reply, box.end)
        elif place is Place.TAGS:
            inside, end = _tagged(reply, marker, needs_closing=has_closing_tag)
            found += inside
            following = _MARKER.search(reply, end)
        else:
            following = _MARKER.search(reply, marker.end())
            line = _line(reply, place, marker, following.end() if following else len(reply))
            if line is None:
                continue
            end = min(line.end, following.start()) if following else line.end
            text = reply[line.start : end].strip()
            if following and end < line.end and _ONLY_LEADS_ON.fullmatch(text):
                outer = tuple(dict.fromkeys(places))
            elif following and end < line.end and following.lastgroup in ("BOX", "TAGS"):
                outer, start = tuple(dict.fromkeys(places)), following.start()
            else:
                found.append(Mark(text, places, start, end))
    return [mark for mark in found if not _PLACEHOLDER.fullmatch(mark.text[:_NEARBY])]


def _box(text: str, start: int, inside: int) -> Mark:
    """A box may have no braces, as in `$\\boxed 7$`."""
    if not text.startswith("{", inside):
        bare = next(_UNBRACED.finditer(text, inside))
        return Mark(bare[0].strip().removesuffix("."), (Place.BOX,), start, bare.end())
    depth = 0
    for brace in _BRACE.finditer(text, inside):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if depth == 0:
            return Mark(text[inside + 1 : brace.start()], (Place.BOX,), start, brace.end())
    return Mark("", (Place.BOX,), start, len(text) + 1)


def _tagged(reply: str, opening: re.Match[str], needs_closing: bool) -> tuple[list[Mark], int]:
    """Returns the answers inside a pair of tags, and where to read on."""
    reopened = reply.find("<answer>", opening.end())
    rest = reply[opening.end() : reopened if reopened >= 0 else None]
    text, closing, _ = rest.partition("</answer>")
    # A sampler that stops at the closing tag leaves it out. Any other open tag is only mentioned.
    if not closing and (reopened >= 0 or needs_closing):
        return [], opening.end()
    start, end = opening.start(), opening.end() + len(text) + len(closing)
    inner = [] if "####" in text else final_answers(text, (Place.BOX, Place.LABEL, Place.PHRASE))
    if inner or _BOX.search(text):
        places = (Place.TAGS, Place.BOX) if _BOX.search(text) else (Place.TAGS,)
        return [Mark(answer, places, start, end) for answer in reversed(inner)], end
    return [Mark(text.strip(), (Place.TAGS,), start, end)], end


def _line(reply: str, place: Place, marker: re.Match[str], limit: int) -> Mark | None:
    """Returns what follows a marker, up to a remark. A heading or a supposition gives nothing."""
    start = next(_TO_THE_ANSWER.finditer(reply, marker.end())).end()
    line = reply[start:limit].partition("\n")[0]
    is_heading = place is Place.HASHES and _HEADING.match(line) and "answer" not in line.lower()
    if is_heading and _MORE_BELOW.match(reply, start):
        return None
    if place is Place.PHRASE and (
        line[-1:] == "?" or _SUPPOSED.search(_before(reply, marker.end()))
    ):
        return None
    remark = _REMARK.search(line, 1)
    text = line[: remark.start()] if remark else line
    return Mark(text, (place,), start, start + len(text))


def final_answers(reply: str, places: Sequence[Place]) -> list[str]:
    """Returns the final answer, and then every other one that the reply leaves standing.

    A reply is right only if all of them are. `places` are the markers that count, the most
    trusted first. The list is empty if there is no answer, or the reply takes it back.
    """
    found = marks(reply)
    if not found and Place.PROSE in places:
        found = _last_line(reply)
    if len(found) == 1 and _is_all_it_says(reply, found[0]):
        return [found[0].text] if any(place in places for place in found[0].places) else []
    trusted = (at for place in places for at in _positions(found, place))
    if (last := next(trusted, None)) is None:
        return []
    later = [at for at in range(last + 1, len(found)) if _competes(found[at], found[last])]
    last = max((at for at in later if set(found[at].places) & set(places)), default=last)
    final = found[last]
    before, after = _before(reply, final.start), reply[final.end : final.end + _NEARBY]
    if _NEGATION.search(before) or _DENIAL.match(after):
        return []
    others = [
        *_still_standing(reply, found[: last + 1], places),
        *(found[at].text for at in later if at > last),
        *_alternatives(final, before, after),
    ]
    return list(dict.fromkeys([final.text, *others]))


def boxed_parts(reply: str) -> list[str]:
    """Returns every box that is not taken back, for an answer whose parts each have a box."""
    parts: list[str] = []
    end = 0
    for mark in marks(reply):
        if Place.BOX in mark.places:
            parts = [] if _RETRACTION.search(reply, end, mark.start) else parts
            parts.append(mark.text)
            end = mark.end
    return list(dict.fromkeys(parts))


def _is_all_it_says(reply: str, mark: Mark) -> bool:
    """A shortcut for the usual reply, which ends in its one mark with no doubt just before it."""
    is_last = not reply[mark.end :].strip(" .$\n") and Place.PROSE not in mark.places
    return is_last and not _DOUBT.search(reply, max(mark.start - 30, 0), mark.start)


def _positions(found: list[Mark], place: Place) -> Iterator[int]:
    return (at for at in reversed(range(len(found))) if place in found[at].places)


def _before(reply: str, position: int) -> str:
    return reply[max(position - _NEARBY, 0) : position]


def _last_line(reply: str) -> list[Mark]:
    body = reply.rstrip()
    line = body.rpartition("\n")[2]
    return [Mark(line.strip(), (Place.PROSE,), len(body) - len(line), len(body))] if line else []


@functools.lru_cache(maxsize=64)
def _kind(answer: str) -> str:
    """Tells a number, a formula, a letter and a name apart. A sentence has no kind."""
    kind = _KINDS.fullmatch(undecorated(answer[:_NEARBY]).rstrip(".,;"))
    return str(kind.lastgroup) if kind else ""


def _competes(other: Mark, final: Mark) -> bool:
    """Tells whether `other` could answer the same question, unlike "the answer is correct"."""
    if other.places == (Place.HASHES,) and not re.search(r"\d", other.text):
        return False  # a heading
    return _are_rivals(_kind(other.text), _kind(final.text))


def _are_rivals(other: str, final: str) -> bool:
    if {other, final} <= _MATHEMATICAL:
        return (other, final) != ("decimal", "formula")  # which is its rounded value
    return other == final != ""


def _still_standing(reply: str, found: list[Mark], places: Sequence[Place]) -> Iterator[str]:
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
        if _RETRACTION.search(between) and not is_hedge:
            return
        if set(mark.places) & set(places) and _is_called_the_answer(reply, mark):
            yield mark.text
        elif not is_past_a_step:
            is_past_a_step = not is_hedge and _moves_on(_before(reply, mark.start), between, mark)
            if not is_past_a_step:
                yield mark.text


def _may_stand(mark: Mark, after: str, final: Mark, places: Sequence[Place]) -> bool:
    """Tells whether an earlier mark holds an answer, unlike "Answer: let us count the rows"."""
    if not set(mark.places) & set(places):
        return _competes(mark, final) and _kind(mark.text) == _kind(final.text)
    is_enclosed = mark.places[-1] in (Place.BOX, Place.TAGS)
    return is_enclosed or _competes(mark, final) or not re.search(r"\w", _HEDGE.sub("", after))


def _is_called_the_answer(reply: str, mark: Mark) -> bool:
    if mark.places[0] in (Place.TAGS, Place.HASHES):
        return True
    lead_in = _before(reply, mark.start)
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
    return _SENTENCE_END.split(text[-_NEARBY:].rstrip("$\\[( \n"))[-1]


def _alternatives(final: Mark, before: str, after: str) -> Iterator[str]:
    """Yields the unmarked answers that are offered beside the final one: `41 or \\boxed{42}`."""
    offered = _ALTERNATIVE_AFTER.match(folded(after))
    if offered and _are_rivals(_kind(offered["value"]), _kind(final.text)):
        # `\boxed{90} minutes, or 2 hours` and `\boxed{0.5}, or 50%` say one thing in two units.
        unit = re.search(r"(?:%| [a-z]+)$", undecorated(offered["value"]))
        own = f"{undecorated(final.text)} {offered['unit'] or ''}"
        is_number = _kind(offered["value"]) in ("whole", "decimal")
        if not is_number or (unit[0].strip() in own if unit else "%" not in own):
            yield offered["value"]
    for bare in (_LISTED_AFTER.match(after), _ALTERNATIVE_BEFORE.search(folded(before))):
        if bare and _kind(bare["value"]) == _kind(final.text):
            yield bare["value"]
    above = before.strip().rpartition("\n")[2]
    if (
        final.places == (Place.PROSE,)
        and above[-1:].isalnum()
        and _kind(above) == _kind(final.text) != ""
    ):
        yield above
