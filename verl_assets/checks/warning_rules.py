"""What is likely wrong in a file of any kind. Such a row is named in a warning, and kept."""

import functools
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from verl_assets.records.batch import positions
from verl_assets.records.lists import items, lengths, may_hold, total
from verl_assets.records.table import single
from verl_assets.schema.schemas import Rule
from verl_assets.schema.types import conversation_column

GROUND_TRUTH = "reward_model.ground_truth"
# What an unescaped string makes of \a, \b, \v, \f, \text, \times, \theta, \right and \rho.
_SWALLOWED = r"[\x07\x08\x0b\x0c]|\t(?:ext[{a-z]|imes\b|heta\b)|\r(?:ight|ho\b)"
_SPECIAL_TOKEN = r"<[|\x{ff5c}][\w\x{2581}]+[|\x{ff5c}]>|\[/?INST\]|<<SYS>>|<(?:start|end)_of_turn>"
_SPREADSHEET_ERROR = r"^#(?:N/A|NAME\?|(?:REF|VALUE|DIV/0|NUM|NULL)!)$"
_PICTURE_LINK = (
    r"!\[[^\]\n]*\]\([^)\n]*(?:\.(?i:png|jpe?g|gif|svg|webp|bmp|tiff?)|://)[^)\n]*\)"
    r"|<img\s[^>]*src\s*=|\[img\b[^\]]*\]\S+\[/img\]|\\includegraphics\b"
)


def _truths(table: pa.Table) -> pa.Array:
    truths = single(table[GROUND_TRUTH]) if GROUND_TRUTH in table.schema.names else None
    return (
        truths if truths is not None and truths.type == pa.string() else pa.repeat("", len(table))
    )


def _matching(texts: pa.Array, pattern: str, marks: Iterable[str]) -> pa.Array:
    """A text can match only if it holds one of `marks`."""
    if not may_hold(texts, *marks):
        return pa.repeat(False, len(texts))
    return pc.match_substring_regex(texts, pattern)


def _in_prompt(table: pa.Table, pattern: str, marks: Iterable[str]) -> pa.Array:
    name = conversation_column(table.column_names)
    if name not in table.column_names:
        return pa.repeat(False, len(table))
    if table[name].type == pa.string():
        return _matching(single(table[name]), pattern, marks)
    found = _matching(items(table[name], "content"), pattern, marks)
    return pa.array(total(table[name], found) > 0)


def _has_damaged_text(table: pa.Table) -> pa.Array:
    search = _SWALLOWED, "\a\b\t\v\f\r"
    return pc.or_kleene(_matching(_truths(table), *search), _in_prompt(table, *search))


def _links_to_absent_picture(table: pa.Table) -> pa.Array:
    links = _in_prompt(table, _PICTURE_LINK, ("![", "<img", "[img", "\\includegraphics"))
    if "images" not in table.column_names or not links.true_count:
        return links
    return pc.and_(links, pa.array(lengths(single(table["images"])) == 0))


def _gives_answer_away(table: pa.Table) -> pa.Array:
    """The prompt ends in a turn of the assistant's, which states the ground truth."""
    prompt, flags = single(table["prompt"]), np.zeros(len(table), bool)
    sizes = lengths(prompt)
    last = pa.array(np.cumsum(sizes) - 1, mask=sizes == 0)
    places = positions(pc.equal(items(prompt, "role").take(last), "assistant"))
    if places:
        said = items(prompt, "content").take(last).take(places).to_pylist()
        truths = single(table[GROUND_TRUTH]).take(places).to_pylist()
        flags[places] = list(map(_states, said, truths))
    return pa.array(flags)


def _states(text: str | None, truth: Any) -> bool:
    answers = truth.get("target") if isinstance(truth, dict) else [truth]
    words = [re.escape(str(a)) for a in answers if a] if isinstance(answers, list) else []
    return bool(text and words and re.search(rf"(?<!\w)(?:{'|'.join(words)})(?!\w)", text))


def warning_rules() -> list[Rule]:
    warning = functools.partial(Rule, fatal=False, rejects=False)
    return [
        warning(
            "damaged_text",
            "a control character stands where a LaTeX command such as \\frac or \\boxed was",
            "Make the data again from raw or properly escaped strings.",
            _has_damaged_text,
            "The model sees a garbled question, or must match a garbled answer.",
        ),
        warning(
            "special_token",
            "the text holds a chat template's own token, such as <|im_start|>",
            "Give the messages without the template; verl applies it.",
            lambda table: _in_prompt(table, _SPECIAL_TOKEN, "<["),
            "The model sees turns within a turn.",
        ),
        warning(
            "missing_media",
            "the prompt links to a picture, and the row has no image",
            "Give the picture with `images`, or drop such rows with `source.where`.",
            _links_to_absent_picture,
            "The model is asked about a figure that it cannot see.",
        ),
        warning(
            "answer_in_prompt",
            "the prompt ends in an assistant's message that holds the ground truth",
            "Leave the last message out, as in `messages: '{{ messages[:-1] }}'`.",
            _gives_answer_away,
            "The model is paid for copying it.",
            needs=("prompt", GROUND_TRUTH),
        ),
        warning(
            "unnatural_answer",
            "the ground truth is still inside \\boxed{}",
            "Store what the box holds; a recipe does that with `reward.extract: boxed`.",
            lambda table: _matching(_truths(table), r"^[\s$]*\\boxed\b", "\\"),
            "A scorer compares it with what a reply's box holds, so a right reply may lose.",
        ),
        warning(
            "unnatural_answer",
            "the ground truth is a spreadsheet's error, such as #N/A",
            "Mend the formula, or drop such rows with `source.where`.",
            lambda table: _matching(_truths(table), _SPREADSHEET_ERROR, "#"),
            "The model gets nothing for being right.",
        ),
        warning(
            "suspicious_answer",
            "a whole number is stored with a fraction, such as 142.0",
            "Store 142.",
            lambda table: pc.match_substring_regex(_truths(table), r"^\s*-?[0-9]+\.0+\s*$"),
            "A scorer that compares text gives the reply 142 nothing.",
        ),
        warning(
            "null_tool",
            "a tool in `tools_kwargs` is null",
            "Give every row a mapping for every tool.",
            _lacks_a_tool,
            "verl's tool loop fails if the model calls that tool.",
            needs=("extra_info.tools_kwargs",),
        ),
    ]


def _lacks_a_tool(table: pa.Table) -> pa.Array:
    settings = single(table["extra_info.tools_kwargs"])
    lacking = pa.repeat(False, len(table))
    for tool in settings.flatten() if pa.types.is_struct(settings.type) else ():
        lacking = pc.or_(lacking, tool.is_null())
    return lacking
