"""The scorer that suits a field of answers, and how to find them in it."""

import re
import string
from dataclasses import dataclass, replace

from verl_assets.drafting import names, shapes
from verl_assets.drafting.draft import NO_RULE, Draft, UnsureError
from verl_assets.drafting.fields import MOST, Field, Fields, literal, text_of
from verl_assets.drafting.question import QuestionFields, shows_options
from verl_assets.errors import RowError
from verl_assets.scorers import scorer_named
from verl_assets.scorers.extractors import extractor

# Each extractor, and text that a solution has if the extractor applies to it.
_MARKERS = {
    "hash_number": "####",
    "boxed": "\\boxed",
    r"(?s)<answer>\s*(.*?)\s*</answer>": "<answer>",
    r"(?i)\banswer is:?\s*(.+?)\.?\s*$": "nswer is",
    r"(?:^|\n)(?:Final [Aa]nswer|Answer|A):\s*(.+?)\.?\s*$": ":",
}
_ASKS_FOR = {
    "gsm8k": ("####",),
    "math_dapo": ('"Answer:', "form Answer:"),
    "choice": ("<answer>", "\\boxed"),
    "exact": ("<answer>", "\\boxed"),
    "search_qa": ("<answer>",),
    "reasoning_gym": ("<answer>",),
    "sql": ("```sql",),
    "code": ("```python",),
    "python_tests": ("```python",),
}
SEVERAL_OPTIONS = "Several options may be right, and then the answer must name them all."
_PLACEHOLDERS = ("proof", "notfound", "not found", "n/a")
_CLOSED_SETS = (("yes", "no"), ("true", "false"), ("yes", "no", "maybe"))
_CLOSED_WORDS = {word for words in _CLOSED_SETS for word in words}
_ALL_NEEDED = ("label", "labels", "result", "spans")
"""A list of such a name may be the parts of one answer."""
_MARKS_A_NUMBER = re.compile(r"(?:^|\s)[-\N{MINUS SIGN}]\$?\.?\d")
_NEEDS_PUNCTUATION = re.compile(r"\d[.:/]\d|[+#=<>^*\[\]{}|\\]|^\W*(?:an?|the)?\W*$", re.IGNORECASE)


@dataclass(frozen=True)
class Grading:
    scorer: str
    why: str
    answer: Field
    extract: str | None = None
    request: str = ""
    """A sentence for the prompt, before the scorer's own."""
    filters: tuple[tuple[str, float, str], ...] = ()
    """For `Draft.keep`."""
    first_of: Field | None = None
    """The list of which `answer` is the first item."""

    def add_to(self, draft: Draft, question: QuestionFields) -> None:
        question.add_to(draft, ending(self.scorer, question, self.request))
        draft.keys["reward"] = {"scorer": self.scorer, "answer": self.answer.reference}
        draft.require("answer", self.answer)
        draft.answer = self.answer
        draft.reasons.append(f"scorer: {self.scorer}, since {self.why}")
        if self.extract:
            draft.keys["reward"]["extract"] = self.extract
            draft.reasons.append(f"extractor: {self.extract}")
        for condition, share, others in self.filters:
            draft.keep(condition, share, others, always=True)
        if self.first_of:
            draft.filter_several(self.first_of)

    def keeping(self, condition: str, share: float, others: str) -> "Grading":
        return replace(self, filters=(*self.filters, (condition, share, others)))


def ending(scorer: str, question: QuestionFields, request: str = "", gap: str = " ") -> str:
    """What the prompt still has to say for a reply to come in the scorer's format."""
    asked = question.says(*_ASKS_FOR.get(scorer, ("\\boxed",)))
    text = " ".join(filter(None, [request, "" if asked else scorer_named(scorer).instruction]))
    return text and gap + text


def grading_of(
    answer: Field, fields: Fields, question: QuestionFields, sure: bool
) -> Grading | None:
    """None for prose. If the user is `sure` of the field, only its form can raise a doubt."""
    if answer.holds(lambda value: isinstance(value, dict)):
        inner = Fields(fields.children(answer), fields.size)
        # Countdown's `target` is a part of the puzzle, and Search-R1's is a list of answers.
        found = inner.named("target", test=shapes.is_texts)
        found = found or inner.named("text", "value", "answer", "spans", *names.ALIASES)
        if found is None:
            raise UnsureError(
                f"`{answer.name}` is a mapping, and none of its entries is plainly the answer.",
                f"Name the entry, as in --answer {answer.name}.ENTRY.",
            )
        return grading_of(found, fields, question, sure)
    for key in ("text", "answer"):
        if answer.holds(lambda value: shapes.is_list_of(value, key)):  # noqa: B023
            expression = f'{answer.expression} | map(attribute="{key}") | list'
            answer = answer.derived(f"({expression})", lambda v: [i.get(key) for i in v])  # noqa: B023
    several = answer.share(lambda v: shapes.is_letters(v) and not shapes.is_letter(v))
    if several and answer.holds(shapes.is_letters) and shows_options(question):
        why = "the answers are one or more letters of options in the question"
        return Grading("choice", why, answer, request=SEVERAL_OPTIONS)
    answer = _with_aliases(answer, fields)
    if answer.holds(shapes.is_list):
        return _of_lists(answer, question, sure)
    if not answer.holds(shapes.is_scalar) or answer.holds(shapes.is_python_literal):
        raise UnsureError(
            f"`{answer.name}` holds structured values that no built-in scorer compares.",
            NO_RULE,
        )
    return _of_solutions(answer, question, sure) or _of_values(answer, question, sure)


def _with_aliases(answer: Field, fields: Fields) -> Field:
    beside = [field for field in fields.every if field.path[:-1] == answer.path[:-1]]
    aliases = Fields(beside, fields.size).named(*names.ALIASES, test=shapes.is_list)
    if aliases is None or not answer.holds(shapes.is_scalar):
        return answer
    expression = f"(([{answer.stored}] + ({aliases.expression} or [])) | unique | list)"
    pairs = zip(answer.values, aliases.values, strict=True)
    values = [None if main is None else [main, *(others or [])] for main, others in pairs]
    merged = answer.derived(expression, lambda value: value)
    return replace(merged, values=values, also=(aliases,))


def _of_lists(answer: Field, question: QuestionFields, sure: bool) -> Grading | None:
    first = answer.first_item()
    is_alternatives = sure or answer.key not in (*_ALL_NEEDED, *names.REPLIES)
    single = answer.share(shapes.has_one_value)
    found = _of_solutions(first, question, sure) or _of_values(first, question, sure)
    if found is None:
        return None
    if found.scorer not in ("search_qa", "exact") or found.extract or found.request:
        if single >= 0.9:
            return replace(found, first_of=answer)
    elif is_alternatives and first.share(_loses_meaning) <= 0.1 and _signs(first) <= 0.01:
        grading = replace(found, scorer="search_qa", why="each row lists its accepted answers")
        return replace(grading, answer=answer)
    elif single >= 0.9:
        return replace(found, scorer="exact", first_of=answer)
    raise UnsureError(
        f"`{answer.name}` lists several answers in a row. Cannot tell whether a reply needs one "
        "of them or all, and the scorer for lists would ignore signs and decimal points.",
        "Name a field with one answer in --answer, or give --reward function.",
    )


def _of_solutions(solution: Field, question: QuestionFields, sure: bool) -> Grading | None:
    """Worked solutions that mark their final answer."""
    for name, marker in _MARKERS.items():
        if solution.share(lambda value: marker in text_of(value)) < 0.8:  # noqa: B023
            continue
        answers = replace(solution, values=[_extracted(name, value) for value in solution.values])
        if len(answers.filled) < 0.8 * len(solution.filled) or answers.share(shapes.is_prose) > 0.1:
            continue
        if name == "hash_number" and answers.share(shapes.is_number) == 1:
            found = Grading("gsm8k", "the solutions end in '#### number'", solution)
        elif name == "boxed" and not answers.holds(shapes.is_letter):
            found = Grading("math_verify", "the solutions end in a \\boxed{} answer", solution)
        elif graded := _of_values(answers, question, sure):
            found = replace(graded, answer=solution, filters=())
        else:
            continue
        found = replace(found, extract=name)
        marked = solution.share(lambda value: marker in text_of(value))  # noqa: B023
        if marked >= 0.995:
            return found
        condition = f"{literal(marker)} in {solution.stored} | default('')"
        return found.keeping(condition, marked, "mark no final answer")
    return None


def _extracted(name: str, value: object) -> str | None:
    try:
        return extractor(name)(text_of(value))
    except RowError:
        return None


def _of_values(answer: Field, question: QuestionFields, sure: bool) -> Grading | None:
    prose = answer.share(shapes.is_prose)
    is_mathematical = _is_mathematical(answer)
    if prose >= 0.5 or (prose > 0.15 and answer.key in (*names.REPLIES, *names.LABELS)):
        return None
    if not sure:
        _refuse_unclear(answer, question, prose, is_mathematical)
    if answer.holds(shapes.is_letter) and (sure or shows_options(question)):
        return Grading("choice", "the answers are letters of options in the question", answer)
    if is_mathematical:
        grading = _mathematical(answer, question)
    elif labels := _labels(answer):
        request = f"Answer with one of: {', '.join(labels)}."
        return Grading("search_qa", "the answers are a few fixed words", answer, request=request)
    elif _signs(answer) or answer.share(_loses_meaning) > 0.1 or answer.share(_is_name) == 1:
        grading = Grading("exact", "the answers are names or symbols with one spelling", answer)
    else:
        why = "the answers are short phrases, in which case and articles do not matter"
        grading = Grading("search_qa", why, answer)
    return _without_prose(grading, is_mathematical)


def _refuse_unclear(
    answer: Field, question: QuestionFields, prose: float, is_mathematical: bool
) -> None:
    distinct = set(map(text_of, answer.filled))
    is_small = all(shapes.whole_number(text) in range(-1, 10) for text in distinct)
    is_label = answer.key == "label" or len(answer.filled) >= 8 * len(distinct) <= 40
    lengths = sorted(map(shapes.words, answer.filled))
    if prose > 0.15 or (not is_mathematical and lengths[len(lengths) // 2] > 5):
        doubt = "is partly prose, which no rule can grade"
    elif answer.holds(shapes.is_letter) and not shows_options(question):
        doubt = "holds letters, but no options for them were found"
    elif is_small and is_label:
        doubt = "holds a few small numbers, which may stand for classes or options"
    elif answer.share(lambda v: shapes.is_letters(v) and not shapes.is_letter(v)) > 0.05 and (
        shows_options(question) or answer.share(shapes.is_letter) > 0.05
    ):
        doubt = "names several options in some rows, but not every row has options and letters"
    elif _mixes_separators(answer):
        doubt = "has decimal commas, so a number such as 1,125 or 1.234 can be read in two ways"
    elif not is_mathematical and answer.share(_has_unit) >= 0.5:
        doubt = "holds numbers with units, which a right reply may leave out or spell otherwise"
    else:
        return
    raise UnsureError(
        f"`{answer.name}` {doubt}.",
        f"If replies must give exactly that, say --answer {answer.name}. {NO_RULE}",
    )


def _mixes_separators(answer: Field) -> bool:
    def share(pattern: str) -> float:
        return answer.share(lambda value: re.fullmatch(pattern, text_of(value)))

    has_decimal_commas = share(r"-?[\d.]+,\d\d?") >= 0.05 and share(r"-?[\d.,]+") >= MOST
    return has_decimal_commas and share(r"-?[1-9][\d.]*[.,]\d{3}(?:,\d+)?") > 0


def _is_mathematical(answer: Field) -> bool:
    real = answer.share(lambda value: text_of(value).casefold() not in _PLACEHOLDERS)
    share = answer.share(shapes.is_mathematics) / max(real, 0.01)
    closed = answer.share(lambda v: shapes.is_letter(v) or text_of(v).casefold() in _CLOSED_WORDS)
    is_mostly = share + closed >= 0.8 or answer.share(shapes.is_latex) >= 0.1
    return share >= 0.8 or (share >= 0.4 and is_mostly)


def _mathematical(answer: Field, question: QuestionFields) -> Grading:
    if answer.share(shapes.is_whole) == 1 and answer.share(lambda v: re.match(r"0\d", text_of(v))):
        answer = answer.derived(f"{answer.stored} | int", shapes.whole_number)
    if not question.says("\\boxed"):
        if question.says(*_ASKS_FOR["gsm8k"]) and answer.share(shapes.is_number) == 1:
            return Grading("gsm8k", "the prompts ask for a number after '####'", answer)
        if question.says(*_ASKS_FOR["math_dapo"]):
            return Grading("math_dapo", "the prompts ask for a line 'Answer: ...'", answer)
    return Grading("math_verify", "the answers are numbers or formulas, compared by value", answer)


def _without_prose(grading: Grading, is_mathematical: bool) -> Grading:
    answer = grading.answer
    if is_mathematical:
        real = answer.share(lambda value: text_of(value).casefold() not in _PLACEHOLDERS)
        condition = f"{answer.stored} | default('') | string | trim | lower not in {_PLACEHOLDERS}"
        return grading.keeping(condition, real, "have a word such as 'proof' for an answer")
    short = answer.share(lambda v: len(re.findall(r"\w+", text_of(v))) < shapes.PROSE_WORDS)
    condition = f"{answer.stored} | default('') | string | wordcount < {shapes.PROSE_WORDS}"
    return grading.keeping(condition, short, "have prose for an answer")


def _labels(answer: Field) -> tuple[str, ...]:
    """The answers, where they are a closed set that the prompt has to name."""
    found = {text_of(value).casefold(): text_of(value) for value in answer.filled}
    if known := next((labels for labels in _CLOSED_SETS if found.keys() <= set(labels)), None):
        return known
    are_words = all(re.fullmatch(r"[^\W\d][\w -]{1,30}", label) for label in found)
    is_closed = 1 < len(found) <= 12 and len(answer.filled) >= 8 * len(found)
    return tuple(sorted(found.values())) if are_words and is_closed else ()


def _signs(answer: Field) -> float:
    return answer.share(lambda value: _MARKS_A_NUMBER.search(text_of(value)))


def _loses_meaning(value: object) -> bool:
    """Whether `search_qa`, which drops punctuation and articles, would pay another answer."""
    return bool(_NEEDS_PUNCTUATION.search(text_of(value)))


def _is_name(value: object) -> bool:
    text = text_of(value)
    is_capitalised = all(word[0] not in string.ascii_lowercase for word in text.split())
    return is_capitalised and not re.search(r"^(?:The|An?) |[.,]", text)


def _has_unit(value: object) -> bool:
    return bool(re.fullmatch(r"\$?-?\d[\d.,/]*\s+\(?[a-z][a-z /]*\)?\.?", text_of(value)))
