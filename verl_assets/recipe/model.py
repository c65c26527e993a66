"""A recipe, and the sections that shape its prompt and export."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from verl_assets.recipe.curate import BY_PASS_RATE, Curate
from verl_assets.recipe.fields import ONE_OR_MANY, Nested, name_of
from verl_assets.recipe.mix import Mix
from verl_assets.recipe.replies import ModelReplies
from verl_assets.recipe.reward import Reward
from verl_assets.recipe.slices import EXPORTED, GRADED, NO_STAGE, REWARDED, TEMPLATED
from verl_assets.recipe.source import Source
from verl_assets.templates.keys import Function, Section, Text

Kind = Literal["rl", "sft", "preference"]
RESERVED_INFO = {"split", "index", "tools_kwargs", "need_tools_kwargs", "interaction_kwargs"}
"""The entries of `extra_info` that the build sets itself."""
_MEANT_FIELD = re.compile(r"\A(\w+)\Z|(?<![\w}^])\{([^\W\d]\w+)\}")
_MIX_KEYS = {
    "mix",
    "description",
    "curate",
    "max_rejected",
    "refresh",
    "shard_rows",
    "repeat",
    "max_response_tokens",
    "replies",
}


class Turn(Section):
    """One message of the prompt, or all the messages in a field."""

    role: Literal["system", "user", "assistant", "tool"] = "user"
    """Who speaks."""
    content: Text | None = None
    """A template."""
    messages: Text | None = None
    """A field that holds a list of messages (`role` and `content`, or `from` and `value`)."""

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if (self.content is None) == (self.messages is None):
            raise ValueError("needs exactly one of content and messages")
        return self


class Sft(Section):
    """Makes the recipe a supervised dataset."""

    response: Annotated[list[Text], ONE_OR_MANY] = Field(default_factory=list)
    """The field or template of the assistant's reply. A list gives one row for each. Without it,
    the prompt must end with the assistant's reply."""
    tools: Text | Literal[False] | None = None
    """The field with the schemas of the row's tools. Beside a field of messages, `tools` by
    default; `false` leaves them out."""
    enable_thinking: Text | bool | None = None
    """The field that says whether the chat template turns thinking on, or `true` or `false` for
    all rows. Beside a field of messages, `enable_thinking` by default."""
    from_replies: int | None = Field(default=None, ge=1)
    """Learns from at most this many of each prompt's `replies` that `reward` pays."""


class Preference(Section):
    """Makes the recipe a set of pairs for a reward model."""

    chosen: Text | None = None
    """The field or template of the better reply: text, messages, or a whole dialogue."""
    rejected: Text | None = None
    """The same for the worse reply."""
    from_replies: int | None = Field(default=None, ge=1)
    """In place of those, at most this many pairs for each prompt: one of its `replies` that
    `reward` pays, and one that is wrong."""

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if [bool(self.chosen), bool(self.rejected)] != [not self.from_replies] * 2:
            raise ValueError("needs chosen and rejected, or else from_replies")
        return self


class Recipe(Section):
    """A dataset. Give one of `reward`, `sft`, `preference` and `mix`."""

    extends: Annotated[str | None, NO_STAGE] = None
    """A recipe's name or file to inherit from. Mappings merge, lists replace, and `null` removes
    a key."""
    description: Annotated[str, NO_STAGE] = ""
    """Shown by `list` and in Dagster."""
    source: Source | None = None
    """Where the records come from."""
    transform: Function | None = None
    """A function from a record to a record, a list of records, or `None` to filter it out, as
    `file.py:name`. It runs before `where`, and must depend on its record alone."""
    prompt: Annotated[list[Turn], TEMPLATED] = Field(default_factory=list)
    """The messages. A single template is one user message."""
    images: Annotated[Text | None, TEMPLATED] = None
    """The field with the row's images: paths, bytes, base64 or Hub images. The prompt needs one
    `<image>` tag for each."""
    videos: Annotated[Text | None, TEMPLATED] = None
    """The same for `<video>` tags. A video may also be a list of frames, or a mapping with `video`
    and settings such as `fps`. The files are published in the version's folder."""
    audios: Annotated[Text | None, TEMPLATED] = None
    """The same for `<audio>` tags."""
    reward: Annotated[Reward | None, REWARDED] = None
    """How a reply is scored."""
    sft: Annotated[Sft | None, TEMPLATED] = None
    """The replies of a supervised dataset."""
    preference: Annotated[Preference | None, TEMPLATED] = None
    """The pairs of a preference dataset."""
    mix: Mix | None = None
    """Other recipes to combine."""
    data_source: Annotated[Text | None, REWARDED] = None
    """By default the key under which verl has the scorer, or else the recipe's name."""
    ability: Annotated[Text | None, REWARDED] = None
    """By default the scorer's."""
    extra_info: Annotated[dict[str, Nested], REWARDED] = Field(default_factory=dict)
    """Further entries beside `split` and `index`. A template gives text, unless it ends in
    `| int`, `| float`, `| bool` or `| list`."""
    columns: Annotated[dict[str, Nested], REWARDED] = Field(default_factory=dict)
    """Further top-level columns, written like `extra_info`. `null` leaves one out."""
    tools: Annotated[dict[str, dict[str, Nested]] | Text | None, REWARDED] = None
    """Each tool's settings, such as `create_kwargs`, written like `extra_info`; or the field that
    holds them."""
    toolbox: Annotated[list[str], ONE_OR_MANY, EXPORTED] = Field(default_factory=list)
    """Tools that ship with the export: your own `file.py:function`, verl's tool configuration
    files, or built-in names. A built-in tool that `tools` names ships without this."""
    agent_name: Annotated[Text | None, REWARDED] = None
    """The agent loop that verl runs, such as `tool_agent`."""
    interaction: Annotated[dict[str, Nested] | Text | None, REWARDED] = None
    """verl's `interaction_kwargs`, written like `extra_info`; or the field that holds them."""
    replies: Annotated[ModelReplies | None, GRADED] = None
    """A model's replies, for `review`, `curate` and `from_replies`."""
    labels: Annotated[str | None, NO_STAGE] = None
    """The file of decisions that `label` writes. By default `NAME.labels.jsonl` beside the
    recipe."""
    max_response_tokens: Annotated[int | None, GRADED] = Field(default=None, ge=1)
    """How many tokens a reply may have, in training and in sampling alike. By default 2,048, or
    more for a model that thinks."""
    repeat: Annotated[int, EXPORTED] = Field(default=1, ge=1, le=10_000)
    """Exports each row this many times, as for AIME with 32."""
    curate: Annotated[Curate, EXPORTED] = Field(default_factory=Curate)
    """Rows to remove on purpose."""
    max_rejected: Annotated[float, EXPORTED] = Field(default=0.01, ge=0, le=1)
    """The share of a split that may be set aside as bad before the build fails."""
    keep_source: Annotated[bool, EXPORTED] = False
    """Also publishes each split's JSONL file, byte for byte, as `<split>.jsonl`."""
    shard_rows: Annotated[int | None, EXPORTED] = Field(default=None, ge=1)
    """Writes each split as numbered files of at most this many rows."""
    refresh: Annotated[str | None, NO_STAGE] = None
    """A cron line, in UTC, that gives the recipe a Dagster job and schedule."""

    @property
    def kind(self) -> Kind:
        if self.mix:
            return self.mix.kind
        return "sft" if self.sft else "preference" if self.preference else "rl"

    @property
    def from_replies(self) -> int | None:
        section = self.sft or self.preference
        return section.from_replies if section else None

    @property
    def upstream(self) -> list[str]:
        """The recipes whose exports it reads, each by its name or file."""
        if self.mix:
            return [part.recipe for part in self.mix.parts if part.recipe]
        return [self.source.recipe] if self.source and self.source.recipe else []

    @property
    def parts(self) -> list[str]:
        """Their names."""
        return list(map(name_of, self.upstream))

    @field_validator("prompt", mode="before", json_schema_input_type=str | Turn | list[str | Turn])
    @classmethod
    def _as_turns(cls, value: Any) -> Any:
        turns = value if isinstance(value, list) else [value]
        return [{"content": turn} if isinstance(turn, str) else turn for turn in turns]

    @model_validator(mode="before")
    @classmethod
    def _repeat_beside_sample(cls, keys: Any) -> Any:
        source = keys.get("source") if isinstance(keys, dict) else None
        if isinstance(source, dict) and "repeat" in source:
            rest = {key: value for key, value in source.items() if key != "repeat"}
            return {**keys, "source": rest, "repeat": source["repeat"]}
        return keys

    @model_validator(mode="before")
    @classmethod
    def _reward_beside_mix(cls, keys: Any) -> Any:
        """A mix's `reward` has only what applies to all its parts, so it is a section of `mix`."""
        if isinstance(keys, dict) and isinstance(keys.get("mix"), dict) and "reward" in keys:
            rest = {key: value for key, value in keys.items() if key != "reward"}
            return {**rest, "mix": {**keys["mix"], "reward": keys["reward"]}}
        return keys

    @model_validator(mode="before")
    @classmethod
    def _replies_within_pass_rate(cls, keys: Any) -> Any:
        """`curate.pass_rate.replies` is another place to write `replies`."""
        curate = keys.get("curate") if isinstance(keys, dict) else None
        rate = curate.get("pass_rate") if isinstance(curate, dict) else None
        if not (curate and isinstance(rate, dict) and isinstance(rate.get("replies"), dict)):
            return keys
        own = keys.get("replies") or {"splits": rate.get("splits", ["train"]), **rate["replies"]}
        if rate.get("field") or not isinstance(own, dict) or own != {**own, **rate["replies"]}:
            raise ValueError("give one of `replies`, `curate.pass_rate.replies` and its `field`")
        rest = {key: value for key, value in rate.items() if key != "replies"}
        return {**keys, "replies": own, "curate": {**curate, "pass_rate": rest}}

    @field_validator("extra_info")
    @classmethod
    def _not_reserved(cls, info: dict[str, Any]) -> dict[str, Any]:
        if taken := sorted(RESERVED_INFO & info.keys()):
            raise ValueError(f"the build sets '{taken[0]}' itself: choose another name")
        return info

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        self._check_replies()
        if sum(map(bool, (self.reward, self.sft, self.preference, self.mix))) != 1 + bool(
            self.from_replies
        ):
            raise ValueError(
                "needs exactly one of reward, sft, preference and mix. "
                "To remove an inherited one, write `reward: null`"
            )
        if self.mix:
            if extra := sorted(self.model_fields_set - _MIX_KEYS):
                raise ValueError(f"a mix takes '{extra[0]}' from its parts: remove it here")
            if len({part.name for part in self.mix.parts}) < len(self.mix.parts):
                raise ValueError("a mix can name each recipe only once")
        elif not self.source or not (self.prompt or (self.preference and self.preference.chosen)):
            raise ValueError(f"needs `{'prompt' if self.source else 'source'}`")
        if self.reward and any(self.columns.get(name) for name in ("prompt", "reward_model")):
            raise ValueError("columns: the build makes `prompt` and `reward_model` itself")
        asked = "\n".join(turn.content or "{{" for turn in self.prompt)
        varies = self.images or self.videos or self.audios or self.tools or self.interaction
        if not (varies or re.search("{[{%]", asked)) and (meant := _MEANT_FIELD.search(asked)):
            field = meant[1] or meant[2]
            raise ValueError(f"every row has the same prompt. Write a field as {{{{ {field} }}}}")
        if self.kind != "rl" and (self.tools or self.interaction or self.agent_name):
            raise ValueError("tools, agent_name and interaction need `reward`")
        if self.preference and (self.images or self.videos or self.audios):
            raise ValueError("verl reads no images, videos or audio from preference pairs")
        if self.sft and self.audios:
            raise ValueError("verl's supervised trainer reads no audio")
        return self

    def _check_replies(self) -> None:
        curate, rate = self.curate, self.curate.pass_rate
        wanted = {
            "from_replies": self.from_replies,
            "curate.suspects": curate.suspects,
            "curate.pass_rate, with no field,": rate and not rate.field,
            "curate.order": curate.order in BY_PASS_RATE and not rate,
        }
        if not self.replies and (key := next((k for k, is_on in wanted.items() if is_on), None)):
            raise ValueError(f"{key} needs `replies`")
        if self.replies and not (self.reward or self.mix):
            raise ValueError("grading replies needs `reward`")
        if self.sft and self.sft.from_replies and self.sft.response:
            raise ValueError("sft takes response or from_replies, not both")
