"""The recipe's `replies` section."""

import re
from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from verl_assets.recipe.fields import ONE_OR_MANY, Name
from verl_assets.templates.keys import Section, Text

_RESERVED = {"model", "messages", "n", "stream"}


class ModelReplies(Section):
    """A model's replies, which the recipe's reward grades in the asset `<name>/graded`. Give one
    of `path` and `endpoint`."""

    path: str | None = None
    """A file, folder, glob or URL: verl's rollout or validation dumps, its generation parquet, or
    any format that a source can have."""
    match: Text | None = None
    """The field that has the same value in a source row and in its replies. In verl's dumps, the
    source field to look for in place of the whole prompt."""
    reply: Annotated[list[Text], ONE_OR_MANY] = Field(default_factory=list)
    """Fields or templates that each give a reply or a list of replies. verl's files need none."""
    label: Text | None = None
    """The field that says whether each reply is right, to measure the reward against."""
    endpoint: str | None = None
    """An OpenAI-compatible server, such as `http://localhost:8000/v1`. Its key is read from
    `OPENAI_API_KEY`."""
    model: str | None = None
    """The model's name at the endpoint. Stored replies are kept under this name, so after a new
    checkpoint build with `--resample`."""
    n: int = Field(default=8, ge=1, le=1024)
    """Replies for each prompt."""
    temperature: float = Field(default=1.0, ge=0)
    """As in verl's rollouts, 1 by default."""
    top_p: float = Field(default=1.0, gt=0, le=1)
    """As in verl's rollouts, 1 by default."""
    max_tokens: int | None = Field(default=None, ge=1)
    """A length for sampling alone. By default it is that of training, `max_response_tokens`. A
    reply that reaches it is counted as cut off, and is not graded."""
    seed: int | None = None
    """Sent to the server, for replies that can be sampled again."""
    extra_body: dict[str, Any] = Field(default_factory=dict)
    """Further fields of each request, such as `chat_template_kwargs`. As in verl's rollouts,
    `top_k` is -1 and `repetition_penalty` is 1 unless they are set here."""
    concurrency: int = Field(default=16, ge=1, le=1024)
    """Requests under way at once."""
    timeout: float = Field(default=600, gt=0)
    """Seconds to wait for an answer before asking again."""
    retries: int = Field(default=5, ge=0)
    """How often a request is repeated after a timeout, a lost connection, 429 or 5xx."""
    splits: Annotated[list[Name], ONE_OR_MANY] = Field(default_factory=list)
    """The splits whose rows get replies. By default, all."""

    @field_validator("endpoint")
    @classmethod
    def _plain_url(cls, url: str | None) -> str | None:
        if url is not None and not re.fullmatch(r"https?://[^\s/@?#]+(?:/[^\s?#]*)?", url):
            raise ValueError(
                "must be a URL such as http://localhost:8000/v1, with no login or query. "
                "Put the key in OPENAI_API_KEY"
            )
        return url

    @field_validator("extra_body")
    @classmethod
    def _not_reserved(cls, body: dict[str, Any]) -> dict[str, Any]:
        if taken := sorted(_RESERVED & body.keys()):
            raise ValueError(f"the build sets '{taken[0]}' itself")
        return body

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if bool(self.path) == bool(self.endpoint):
            raise ValueError("needs exactly one of path and endpoint")
        if self.endpoint and not self.model:
            raise ValueError("needs `model`, the model's name at the endpoint")
        if self.endpoint and (self.match or self.reply or self.label):
            raise ValueError("match, reply and label go with path only")
        return self
