"""Finding the answers that a reply gives. Every scorer, `reward.extract` and `review` look here.

`marks` lists what a reply marks as an answer. `final_answers` tells the last one, and the hedges
that stand beside it, from the steps and drafts that came before.
"""

import re
from collections.abc import Sequence

from verl_assets.shipped.hedges import (
    RETRACTION,
    alternatives,
    competes,
    is_all_it_says,
    is_denied,
    still_standing,
)
from verl_assets.shipped.marks import NEARBY, Mark, Place, text_before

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
    r"(?:(?<=[\d$*)}%\"])|(?<=[a-z]{3}))[.!]\**(?= +[A-Z(][a-z ])|\u3002| [\u2705\u2713\u2714]"
    r"|,? (?:because|since)\b|, (?:as|which|but|so) | [-\u2013\u2014] (?=[A-Za-z]{2,} )"
    r"| \((?![^()]{0,200}(?:illion|thousand|hundred))(?=[^()]{0,200}(?:=|(?<![\\\w])[a-z]{2,} \w))"
)

_PLACEHOLDER = re.compile(r"(?i)[\s.?_…]*|\\[lc]?dots|\\phantom.*|\W*(?:your |final )*answer\W*")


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
    return [mark for mark in found if not _PLACEHOLDER.fullmatch(mark.text[:NEARBY])]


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
        line[-1:] == "?" or _SUPPOSED.search(text_before(reply, marker.end()))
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
    if len(found) == 1 and is_all_it_says(reply, found[0]):
        return [found[0].text] if any(place in places for place in found[0].places) else []
    backwards = range(len(found))[::-1]
    trusted = (at for place in places for at in backwards if place in found[at].places)
    if (last := next(trusted, None)) is None:
        return []
    later = [at for at in range(last + 1, len(found)) if competes(found[at], found[last])]
    last = max((at for at in later if set(found[at].places) & set(places)), default=last)
    final = found[last]
    if is_denied(reply, final):
        return []
    others = [
        *still_standing(reply, found[: last + 1], places),
        *(found[at].text for at in later if at > last),
        *alternatives(reply, final),
    ]
    return list(dict.fromkeys([final.text, *others]))


def boxed_parts(reply: str) -> list[str]:
    """Returns every box that is not taken back, for an answer whose parts each have a box."""
    parts: list[str] = []
    end = 0
    for mark in marks(reply):
        if Place.BOX in mark.places:
            parts = [] if RETRACTION.search(reply, end, mark.start) else parts
            parts.append(mark.text)
            end = mark.end
    return list(dict.fromkeys(parts))


def _last_line(reply: str) -> list[Mark]:
    body = reply.rstrip()
    line = body.rpartition("\n")[2]
    return [Mark(line.strip(), (Place.PROSE,), len(body) - len(line), len(body))] if line else []
