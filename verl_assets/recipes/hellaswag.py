"""HellaSwag's wikiHow rows carry markers such as `[title]` and `[step]`, which are not prose."""

import re
from typing import Any

_MARKER = re.compile(r"\[[^\]\n]*\]")


def _prose(text: str) -> str:
    sentences = text.strip().replace(" [title]", ". ")
    return _MARKER.sub("", sentences).replace("  ", " ")


def tidy(record: dict[str, Any]) -> dict[str, Any]:
    scene = f"{record['activity_label']}: {record['ctx_a']} {record['ctx_b'].capitalize()}"
    return {**record, "scene": _prose(scene), "endings": list(map(_prose, record["endings"]))}
