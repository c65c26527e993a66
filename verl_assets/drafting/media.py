"""Finding the fields that hold a row's images, video and audio."""

import re
from dataclasses import dataclass
from typing import Any

from verl_assets.drafting.draft import Draft, UnsureError, listed
from verl_assets.drafting.fields import Field, Fields
from verl_assets.settings import is_url

_SUFFIXES = {
    "image": r"(?i)\.(png|jpe?g|gif|webp|bmp|tiff?)$|^data:image/|^(iVBORw0KGgo|/9j/)",
    "video": r"(?i)\.(mp4|webm|mkv|avi|mov)$",
    "audio": r"(?i)\.(wav|mp3|flac|ogg|m4a|opus)$",
}
_NAMES = {
    "image": r"(decoded_)?(images?|imgs?|pictures?|figures?|diagrams?)(_(\d+|paths?|urls?|id))?",
    "video": r"videos?(_(\d+|paths?|urls?|id))?",
    "audio": r"(audios?|speech)(_(\d+|paths?|urls?|id))?",
}


@dataclass(frozen=True)
class MediaFields:
    kind: str
    fields: list[Field]

    @property
    def tag(self) -> str:
        return f"<{self.kind}>"

    @property
    def counts(self) -> list[int]:
        rows = zip(*(field.values for field in self.fields), strict=True)
        return [sum(len(_items(value)) for value in row) for row in rows]

    @property
    def tags(self) -> str:
        """A template that gives one tag for each item."""
        first = self.fields[0]
        if len(self.fields) > 1:
            return f"{{% for _ in {self._list} %}}{self.tag}{{% endfor %}}"
        if first.holds(lambda value: isinstance(value, list)):
            return f"{{% for _ in {first.expression} or [] %}}{self.tag}{{% endfor %}}"
        return f"{{% if {first.stored} %}}{self.tag}{{% endif %}}" if first.has_gaps else self.tag

    @property
    def _list(self) -> str:
        return f"[{', '.join(field.stored for field in self.fields)}] | select | list"

    def add_to(self, draft: Draft) -> None:
        several = len(self.fields) > 1
        key = f"{self.kind}s"
        draft.keys[key] = f"{{{{ {self._list} }}}}" if several else self.fields[0].reference
        draft.use(key, *self.fields)


def _items(value: Any) -> list[Any]:
    return [item for item in (value if isinstance(value, list) else [value]) if item]


def _location(item: Any) -> str:
    if isinstance(item, dict):
        item = next((item[key] for key in ("path", "url", *_NAMES) if item.get(key)), "")
    return item if isinstance(item, str) else ""


def _is_embedded(value: Any) -> bool:
    items = [item.get("bytes") if isinstance(item, dict) else item for item in _items(value)]
    return bool(items) and all(isinstance(item, bytes) for item in items)


def _is_of(kind: str, field: Field) -> bool:
    def has_suffix(value: Any) -> bool:
        places = [_location(item).partition("?")[0] for item in _items(value)]
        return bool(places) and all(re.search(_SUFFIXES[kind], place) for place in places)

    is_named = re.fullmatch(_NAMES[kind], field.key)
    if field.holds(_is_embedded):
        others = any(re.fullmatch(_NAMES[other], field.key) for other in _NAMES)
        return bool(is_named) or field.holds(has_suffix) or (kind == "image" and not others)
    return field.holds(has_suffix) and (bool(is_named) or not field.holds(_is_sentence))


def _is_sentence(value: Any) -> bool:
    return isinstance(value, str) and value.count(" ") > 2


def find_media(fields: Fields) -> list[MediaFields]:
    found: list[MediaFields] = []
    for kind in _SUFFIXES:
        taken = [field for media in found for field in media.fields]
        fitting = [field for field in fields.top if field not in taken and _is_of(kind, field)]
        # A dataset that embeds its images often keeps their old paths too.
        fitting = [field for field in fitting if field.holds(_is_embedded)] or fitting
        if not fitting:
            named = [f for f in fields.top if f.filled and re.fullmatch(_NAMES[kind], f.key)]
            if named and not any(map(_is_flag, named)):
                raise UnsureError(
                    f"{listed(named)} seems to name each row's {kind}, but not as a file.",
                    f"If the rows make sense without the {kind}, give --leave-out {named[0].name}.",
                )
            continue
        if stem := re.fullmatch(r"(.+)_\d+", fitting[0].key):
            series = [f for f in fields.top if re.fullmatch(rf"{stem[1]}_\d+", f.key)]
            fitting = [*series, *(field for field in fitting if field not in series)]
        remote = any(is_url(_location(i)) for f in fitting for v in f.filled for i in _items(v))
        unrelated = len({re.sub(r"_\d+$", "", field.key) for field in fitting}) > 1
        if unrelated or (kind == "image" and remote and not fitting[0].holds(_is_embedded)):
            doubt = f"each hold a {kind}" if unrelated else "holds addresses, not images"
            raise UnsureError(
                f"{listed(fitting)} {doubt}.",
                f"Give --leave-out FIELD. Then name a field of local files in `{kind}s`.",
            )
        found.append(MediaFields(kind, fitting))
    return found


def _is_flag(field: Field) -> bool:
    return field.holds(lambda value: isinstance(value, bool))
