"""What every row of a verl file must satisfy. The build and `check` both use these."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from verl_assets.records.lists import is_blank, items, lengths, may_hold, total
from verl_assets.records.table import single
from verl_assets.schema.schemas import Rule
from verl_assets.schema.types import MEDIA_TAGS, ROLES
from verl_assets.scorers.base import Scorer

ScorerFor = Callable[[str], Scorer | None]
"""The scorer of a `data_source`."""

NULL_CRASHES = "verl's tokenizer raises on a null."
_PLACEHOLDER = (
    r"(?i)<\|(?:(?:image|video|audio)(?:_pad|_token)?|vision_start)\|>|<image_soft_token>"
)


def conversation_rules(name: str) -> list[Rule]:
    def any_message(test: Callable[[pa.ChunkedArray], pa.Array]) -> Callable[[pa.Table], pa.Array]:
        return lambda table: pa.array(total(table[name], test(table[name])) > 0)

    def lacks_user(table: pa.Table) -> pa.Array:
        users = total(table[name], pc.equal(items(table[name], "role"), "user"))
        return pa.array((users == 0) & (lengths(table[name]) > 0))

    rules = [
        Rule(
            "no_message",
            f"`{name}` has no message",
            "Give the row a user message, or remove it.",
            lambda table: pa.array(lengths(table[name]) == 0),
            "verl fails to apply the chat template.",
        ),
        Rule(
            "bad_role",
            f"a message's role is not one of {', '.join(ROLES)}",
            "Rename the role.",
            any_message(lambda m: pc.invert(pc.is_in(items(m, "role"), pa.array(ROLES)))),
            "The chat template drops the message, fails, or shows the model an unknown role.",
        ),
        Rule(
            "null_content",
            "a message's content is null",
            "Fill it in, or remove the row.",
            any_message(lambda m: pc.and_(items(m, "content").is_null(), _calls_no_tool(m))),
            "verl fails to apply the chat template.",
        ),
        Rule(
            "empty_content",
            "a message is empty",
            "Fill it in, or filter such rows out with `source.where`.",
            any_message(lambda m: pc.and_(_is_empty(items(m, "content")), _calls_no_tool(m))),
            "verl trains on it as it is.",
            fatal=False,
        ),
        Rule(
            "no_user_message",
            "no message is from the user",
            "Put the question in a user message.",
            lacks_user,
            "Some chat templates refuse such a conversation.",
            fatal=False,
        ),
        Rule(
            "media_mismatch",
            "its <image> tags and its images differ in number, or those of other media do",
            "Give the prompt one tag for each; a recipe names its image field in `images`.",
            lambda table: pa.array(_tags_disagree(table, name)),
            "verl fails an assertion, or asks about an image that the model never sees.",
        ),
        Rule(
            "special_token",
            "beside its media, the text holds a model's own placeholder, such as <|image_pad|>",
            "Write <image>, <video> or <audio> in its place.",
            lambda table: _has_placeholder(table, name),
            "The processor finds more placeholders than media, and raises.",
        ),
    ]
    return [replace(rule, needs=(name,)) for rule in rules]


def _is_empty(contents: pa.Array) -> pa.Array:
    return pc.and_(contents.is_valid(), is_blank(contents))


def _calls_no_tool(messages: pa.ChunkedArray) -> pa.Array | bool:
    has_calls = "tool_calls" in messages.type.value_type.names
    return items(messages, "tool_calls").is_null() if has_calls else True


def _tags_disagree(table: pa.Table, name: str) -> np.ndarray:
    contents = items(table[name], "content")
    none = np.zeros(table.num_rows, int)
    media = {
        kind: lengths(table[kind]) if kind in table.schema.names else none for kind in MEDIA_TAGS
    }
    has_media = sum(media.values(), none) > 0
    wrong = none.astype(bool)
    for kind, tag in MEDIA_TAGS.items():
        # Text about HTML may say <video>. verl looks for tags only in rows that have media.
        if kind == "images" or has_media.any():
            tags = total(table[name], _count(contents, tag))
            wrong |= (tags != media[kind]) & (has_media | (kind == "images"))
    return wrong


def _count(texts: pa.Array, tag: str) -> pa.Array:
    return pc.count_substring(texts, tag) if may_hold(texts, tag) else pa.repeat(0, len(texts))


def _has_placeholder(table: pa.Table, name: str) -> pa.Array:
    media = [lengths(table[kind]) for kind in MEDIA_TAGS if kind in table.schema.names]
    if not media:
        return pa.repeat(False, len(table))
    found = pc.match_substring_regex(items(table[name], "content"), _PLACEHOLDER)
    return pa.array((total(table[name], found) > 0) & (np.sum(media, axis=0) > 0))


def filled_rule(name: str, effect: str) -> Rule:
    return Rule(
        f"empty_{name}",
        f"`{name}` is null or empty",
        "Fill it in, or remove the row.",
        lambda table: is_blank(table[name]),
        effect,
        needs=(name,),
    )


def is_ruled(table: pa.Table, style: str) -> pa.Array:
    """Whether a rule, and not a learned model, gives each row's reward. `style` is a column."""
    styles = single(table[style]) if style in table.schema.names else pa.nulls(len(table))
    return pc.not_equal(styles.cast(pa.string()), "model").fill_null(True)


def reward_rules(scorer_for: ScorerFor, prefix: str = "") -> list[Rule]:
    """`prefix` stands before `ground_truth` and `style`, where these are in a struct."""
    truth, style = f"{prefix}ground_truth", f"{prefix}style"

    def columns(table: pa.Table) -> tuple[pa.Array, pa.Array, ScorerFor]:
        return single(table["data_source"]), single(table[truth]), scorer_for

    rules = [
        Rule(
            "null_ground_truth",
            "the ground truth is null",
            "Fill it in, or remove the row.",
            lambda table: pc.and_(table[truth].is_null(), is_ruled(table, style)),
            "verl's scorer raises, or gives every reply the same reward.",
        ),
        Rule(
            "empty_ground_truth",
            "the ground truth is empty",
            "Fill it in, or remove the row.",
            lambda table: pc.and_(_empty_truths(*columns(table)), is_ruled(table, style)),
            "No reply can be right, or an empty one is.",
        ),
        Rule(
            "unmatchable_answer",
            "the ground truth does not suit its scorer",
            "Store it in the form that the scorer reads, or remove the row.",
            lambda table: _unmatchable(*columns(table)),
            "A right reply gets no reward, or an empty one gets it all.",
        ),
    ]
    return [
        filled_rule("data_source", "verl raises when it scores the row, once training has begun."),
        *(replace(rule, needs=("data_source", truth)) for rule in rules),
    ]


def _empty_truths(sources: pa.Array, truths: pa.Array, scorer_for: ScorerFor) -> pa.Array:
    if truths.type != pa.string():
        return pa.repeat(False, len(truths))
    known = sources.unique().drop_null().to_pylist()
    exempt = [s for s in known if (scorer := scorer_for(s)) and scorer.allows_no_answer]
    return pc.and_not(_is_empty(truths), pc.is_in(sources, pa.array(exempt, pa.string())))


def _unmatchable(sources: pa.Array, truths: pa.Array, scorer_for: ScorerFor) -> pa.Array:
    filled = pc.invert(is_blank(truths)) if truths.type == pa.string() else truths.is_valid()
    wrong = np.zeros(len(truths), bool)
    scored: dict[Scorer, list[str]] = {}
    for source in sources.unique().drop_null().to_pylist():
        if (scorer := scorer_for(source)) and scorer.form != "any":
            scored.setdefault(scorer, []).append(source)
    for scorer, own in scored.items():
        doubtful = pc.and_(pc.is_in(sources, pa.array(own, sources.type)), filled)
        rows = pc.indices_nonzero(pc.and_not(doubtful, is_canonical(truths, scorer)))
        values = truths.take(rows).to_pylist()
        wrong[rows.to_numpy()] = [scorer.fault(value) is not None for value in values]
    return pa.array(wrong)


def is_canonical(texts: pa.Array, scorer: Scorer) -> pa.Array:
    if scorer.canonical is None or texts.type != pa.string():
        return pa.repeat(False, len(texts))
    return pc.match_substring_regex(texts, f"^(?:{scorer.canonical})$").fill_null(False)
