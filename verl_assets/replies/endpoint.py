"""Replies to one prompt from an OpenAI-compatible server, through the official client."""

import base64
import functools
import io
import itertools
from dataclasses import dataclass
from typing import Any, NamedTuple

from verl_assets.digests import digest
from verl_assets.errors import DataError, OutageError, RecipeError, missing_extra
from verl_assets.masking import MASK, redact
from verl_assets.recipe.replies import ModelReplies
from verl_assets.records.values import to_json
from verl_assets.replies.files import Reply
from verl_assets.replies.tasks import Message
from verl_assets.replies.tools import LocalTools
from verl_assets.shipped.judging import KEY_VARIABLE, api_key
from verl_assets.trainer.tools.toolbox import Toolbox

VERLS_SAMPLING = {"top_k": -1, "repetition_penalty": 1.0}
"""Without them, vLLM and SGLang take the model's own values. They are not in OpenAI's protocol."""
_MOST_CALLS = 16
_BYTES_PER_TOKEN = 4
_REFUSALS = (400, 413, 422)
_ADVICE = {
    401: f"Set {KEY_VARIABLE} to the server's key.",
    403: f"Check {KEY_VARIABLE}.",
    404: "Check `replies.model`, and the end of `replies.endpoint`, which is usually /v1.",
}


class RefusedError(Exception):
    """The server will not answer this prompt, which may be too long. Others may still do."""


class Prompt(NamedTuple):
    messages: list[Message]
    tools: dict[str, Any]
    """The `create_kwargs` of each tool that the row is offered."""


@dataclass(frozen=True)
class SampledPolicy:
    """How replies are drawn."""

    options: ModelReplies
    max_tokens: int
    toolbox: Toolbox

    @functools.cached_property
    def identity(self) -> str:
        """With the prompt, all that a reply depends on. The address is not: a port may change."""
        options = self.options
        settings = options.model, options.temperature, options.top_p, options.seed
        return digest(settings, options.extra_body, self.max_tokens, self.toolbox.source)


class _Turn(NamedTuple):
    text: str
    """As the reward sees it in training, with its thinking and its calls."""
    is_cut_off: bool
    message: Message
    """As the server wants it back. Like verl, it keeps only the first call."""


class Endpoint:
    def __init__(self, policy: SampledPolicy) -> None:
        try:
            import openai
        except ImportError:
            raise missing_extra("openai", "Sampling from an endpoint") from None
        self._policy, self._tools = policy, LocalTools(policy.toolbox)
        self._options = options = policy.options
        self._takes_n = True
        self.takes_verls_sampling: bool | None = None
        """None until the server has answered."""
        self._key = api_key()
        if not (self._key.isascii() and self._key.isprintable()):
            raise RecipeError(f"{KEY_VARIABLE} holds a character that no key has.")
        self._client = openai.OpenAI(
            base_url=options.endpoint,
            api_key=self._key or "none",  # the client needs one, and a local server does not
            timeout=options.timeout,
            max_retries=options.retries,
        )

    def close(self) -> None:
        self._client.close()

    def ask(self, prompt: Prompt, had: int) -> list[Reply]:
        """Return at least one of the replies that are still wanted."""
        turns = self._first_turns(prompt, had)
        return [self._finished(prompt, turn, had + at) for at, turn in enumerate(turns)]

    def _first_turns(self, prompt: Prompt, had: int) -> list[_Turn]:
        """A server may ignore or refuse `n` and verl's parameters, so fewer are tried in turn."""
        wanted, known = self._options.n - had, self.takes_verls_sampling
        counts = [wanted, 1] if wanted > 1 and self._takes_n else [1]
        for as_verl, count in itertools.product(
            [True, False] if known is None else [known], counts
        ):
            try:
                turns = self._turns(prompt, count, had, self._policy.max_tokens, as_verl)
            except RefusedError as error:
                refusal = error
                continue
            self._takes_n &= count == counts[0]
            self.takes_verls_sampling = as_verl
            return turns
        raise refusal

    def _finished(self, prompt: Prompt, turn: _Turn, number: int) -> Reply:
        """Answer the model's calls until it replies, or has used up its length."""
        text, messages = turn.text, prompt.messages
        for calls in itertools.count():
            if turn.is_cut_off or not (prompt.tools and turn.message["tool_calls"]):
                break
            [call] = turn.message["tool_calls"]
            result = self._tools.result(**call["function"], offered=prompt.tools)
            answer = {"role": "tool", "tool_call_id": call["id"], "content": result}
            messages = [*messages, turn.message, answer]
            text += f"\nuser\n<tool_response>\n{result}\n</tool_response>\nassistant\n"
            # A server counts the tokens of all its choices together, so these are estimated.
            room = self._policy.max_tokens - len(text.encode(errors="replace")) // _BYTES_PER_TOKEN
            if room < 1 or calls == _MOST_CALLS:
                return _reply(text, is_cut_off=True)
            longer, as_verl = Prompt(messages, prompt.tools), bool(self.takes_verls_sampling)
            [turn] = self._turns(longer, 1, number, room, as_verl)
            text += turn.text
        return _reply(text, turn.is_cut_off)

    def _turns(self, prompt: Prompt, count: int, had: int, room: int, as_verl: bool) -> list[_Turn]:
        options = self._options
        settings = {
            "n": count if count > 1 else None,
            # With one seed, a server that ignores `n` would give the same reply each time.
            "seed": None if options.seed is None else options.seed + had,
            "tools": [t.schema for t in self._policy.toolbox.tools if t.name in prompt.tools]
            or None,
        }
        request = {
            "model": options.model,
            "messages": prompt.messages,
            "temperature": options.temperature,
            "top_p": options.top_p,
            "max_tokens": room,
            "extra_body": {**(VERLS_SAMPLING if as_verl else {}), **options.extra_body},
            **{key: value for key, value in settings.items() if value is not None},
        }
        for _ in range(options.retries + 1):
            if turns := self._request(request)[:count]:
                return turns
        raise self._failure("it aborts its replies.", OutageError)

    def _request(self, request: dict[str, Any]) -> list[_Turn]:
        """Return the choices that the server did not abort, which says nothing of the model."""
        import openai

        options = self._options
        try:
            if choices := self._client.chat.completions.create(**request).choices:
                return [_turn(c) for c in choices if c.finish_reason not in ("abort", "error")]
        except openai.APIStatusError as error:
            said, status = self._without_key(error.message)[:300], error.status_code
            if status in _REFUSALS:
                raise RefusedError(said) from None
            kind = OutageError if status == 429 or status >= 500 else DataError
            raise self._failure(f"{said}. {_ADVICE.get(status, '')}", kind) from None
        except openai.APITimeoutError:
            waited = f"no answer within {options.timeout:g} s (see `replies.timeout`)"
            raise self._failure(f"{waited}, in {options.retries + 1} tries.", OutageError) from None
        except openai.APIConnectionError as error:
            cause = self._without_key(str(error.__cause__ or error))
            raise self._failure(f"{cause}. Is the server running?", OutageError) from None
        except (openai.APIError, AttributeError, TypeError, ValueError):
            pass  # the client does not check the shape of an answer
        raise self._failure("its answer is not a chat completion.", DataError)

    def _without_key(self, text: str) -> str:
        return redact(text.replace(self._key, MASK) if len(self._key) > 3 else text)

    def _failure(self, cause: str, kind: type[DataError]) -> DataError:
        return kind(
            f"Sampling from {self._options.endpoint} failed: {cause.strip()} "
            "The replies so far are stored, and the next run goes on from them."
        )


def _turn(choice: Any) -> _Turn:
    """A server's parsers take the thinking and the calls out of the text, so they are put back."""
    message = choice.message
    text = content = message.content or ""
    if thought := getattr(message, "reasoning_content", None) or getattr(message, "reasoning", ""):
        text = f"<think>{thought}</think>{text}"
    calls = []
    for call in message.tool_calls or ():
        name, arguments = call.function.name, call.function.arguments or "{}"
        text += (
            f'\n<tool_call>\n{{"name": {to_json(name)}, "arguments": {arguments}}}\n</tool_call>'
        )
        function = {"name": name, "arguments": arguments}
        calls.append({"id": call.id or "call", "type": "function", "function": function})
    is_cut_off = choice.finish_reason in ("length", "content_filter")
    return _Turn(
        text, is_cut_off, {"role": "assistant", "content": content, "tool_calls": calls[:1]}
    )


def _reply(text: str, is_cut_off: bool) -> Reply:
    return Reply(text.encode(errors="replace").decode(), is_cut_off=is_cut_off)


def as_request(messages: list[Message], images: list[dict[str, Any]]) -> list[Message]:
    """As the API takes them: each `<image>` tag as its image, and a call's arguments as text."""
    remaining = iter(images)
    result = []
    for message in messages:
        first, *others = (message["content"] or "").split("<image>")
        parts = [{"type": "text", "text": first}]
        for text in others if images else ():
            parts += [_image_part(next(remaining)["bytes"]), {"type": "text", "text": text}]
        content = [part for part in parts if part.get("text") != ""]
        present = {key: value for key, value in message.items() if value is not None}
        if calls := present.get("tool_calls"):
            present["tool_calls"] = list(map(_call, calls))
        result.append({**present, "content": content} if len(parts) > 1 else present)
    return result


def _call(call: dict[str, Any]) -> dict[str, Any]:
    function = {**call["function"], "arguments": to_json(call["function"]["arguments"])}
    return {"id": "call", "type": "function", **call, "function": function}


def _image_part(content: bytes) -> dict[str, Any]:
    from PIL import Image

    with Image.open(io.BytesIO(content)) as image:
        kind = Image.MIME.get(image.format or "", "image/png")
    url = f"data:{kind};base64,{base64.b64encode(content).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}
