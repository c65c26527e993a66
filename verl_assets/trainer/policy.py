"""What the model's small files say about it. Neither its weights nor transformers are needed."""

import functools
import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from verl_assets.compare.chat_template import ChatTemplate
from verl_assets.errors import DataError, RecipeError
from verl_assets.settings import absolute, is_url
from verl_assets.storage.store import open_store

RESPONSE_TOKENS = 2048
THINKING_RESPONSE_TOKENS = 8192
_HUB_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")


class UnreachableModelError(DataError):
    """The model may exist, but its files cannot be fetched from here."""


def model_location(name: str) -> str:
    """Return a folder as an absolute path, and a Hub id or a URL as it is."""
    return name if _HUB_ID.fullmatch(name) and not os.path.exists(name) else absolute(name)


@dataclass(frozen=True)
class Policy:
    """The model to train."""

    template: ChatTemplate | None = None
    config: dict[str, Any] = field(default_factory=dict)
    """Its config.json. A folder with only a tokenizer has none."""
    weight_bytes: int = 0
    """It is known only for a model that is large enough to have several files of weights."""

    @classmethod
    def read(cls, name: str) -> Self:
        read = functools.partial(_read_file, location := model_location(name))

        def document(file: str) -> dict[str, Any]:
            try:
                return dict(json.loads(read(file) or b"{}"))
            except (ValueError, TypeError) as error:
                raise RecipeError(f"The {file} of the model {name} is damaged: {error}") from None

        config, tokenizer = document("config.json"), document("tokenizer_config.json")
        text = (
            (read("chat_template.jinja") or b"").decode(errors="replace")
            or tokenizer.get("chat_template")
            or document("chat_template.json").get("chat_template")
        )
        if isinstance(text, list):  # several templates, each with a name
            named = {each["name"]: each["template"] for each in text}
            text = named.get("default")
        if not (config or tokenizer or text):
            raise RecipeError(
                f"There is no model in {location}: it has no config.json and no tokenizer. "
                "Give --model a model's folder, or its id on the Hub."
            )
        size = document("model.safetensors.index.json").get("metadata", {}).get("total_size", 0)
        return cls(ChatTemplate(text) if text else None, config, int(size))

    @property
    def context_tokens(self) -> int | None:
        return self._language_setting("max_position_embeddings")

    @property
    def attention_heads(self) -> int | None:
        return self._language_setting("num_attention_heads")

    @property
    def is_text_only(self) -> bool:
        is_composite = any(re.search("vision|visual|image|audio|thinker", k) for k in self.config)
        return bool(self.config) and not is_composite

    @property
    def patch_size(self) -> int | None:
        size = (self.config.get("vision_config") or {}).get("patch_size")
        return size if isinstance(size, int) else None

    @property
    def response_tokens(self) -> int:
        """The reply length that suits it, where the recipe sets none."""
        thinks = self.template and self.template.thinks
        return THINKING_RESPONSE_TOKENS if thinks else RESPONSE_TOKENS

    def _language_setting(self, name: str) -> int | None:
        value = (self.config.get("text_config") or self.config).get(name)
        return value if isinstance(value, int) else None


def _read_file(location: str, name: str) -> bytes | None:
    if location.startswith("hdfs://"):
        store = open_store(location)
        return b"".join(store.read(name)) if store.stat(name) else None
    if is_url(location):
        raise RecipeError(f"verl cannot load a model from {location}. Copy it to a folder first.")
    if not os.path.isabs(location):
        return _from_hub(location, name)
    return file.read_bytes() if (file := Path(location, name)).is_file() else None


def _from_hub(repository: str, name: str) -> bytes | None:
    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(repository, name)).read_bytes()
    except errors.RemoteEntryNotFoundError:
        return None
    except errors.GatedRepoError:
        cause = "it is gated, so set HF_TOKEN to a token that may read it"
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        raise RecipeError(
            f"The model {repository} is neither a folder here nor on the Hub. "
            "If it is private, set HF_TOKEN."
        ) from None
    except (errors.LocalEntryNotFoundError, errors.HfHubHTTPError):
        if name != "tokenizer_config.json":  # offline, the cache has only the files that exist
            return None
        cause = "it is no folder here, and the Hub did not answer"
    raise UnreachableModelError(f"The model {repository} could not be read: {cause}.")
