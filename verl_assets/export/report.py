"""report.html: one page with no script, which needs no other file but to play a clip."""

import base64
import functools
import io
from collections import Counter
from pathlib import Path
from typing import Any

import jinja2

from verl_assets.export.profile import Profile
from verl_assets.manifest.model import Manifest
from verl_assets.records.ledger import Counts
from verl_assets.records.review import SPREAD
from verl_assets.records.values import shorten, to_json, to_text
from verl_assets.trainer.overrides import overrides

_THUMBNAIL = (420, 420)
_MAX_IMAGES = 4
_WORDS = {
    "filtered": "left out by `where` or `transform`",
    "over_limit": "past the limit",
    "duplicate": "repeats of an earlier row",
    "conflicting_answers": "the same prompt with different answers",
    "leak": "copies of an evaluation row",
    "leak_variant": "close to an evaluation row",
    "not_sampled": "not in the random sample",
    "suspect": "replies agree on another answer",
    "not_drawn": "not drawn for the mix",
    "pass_rate": "too easy or too hard",
    "unmatchable_answer": "an answer that the scorer cannot match",
    "media_mismatch": "tags and media differ in number",
    "bad_role": "an unknown role",
}


def in_words(code: str) -> str:
    return _WORDS.get(code, code.replace("_", " "))


@functools.cache
def _template() -> jinja2.Template:
    loader = jinja2.PackageLoader("verl_assets", "export")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters.update(number="{:,}".format, json=to_json, words=in_words)
    return environment.get_template("report.html")


def render_report(
    counts: dict[str, Counts],
    profile: Profile,
    answers: list[tuple[str, int]],
    folder: Path,
    manifest: Manifest,
) -> str:
    """`folder` holds the version's files."""
    reasons: Counter[str] = Counter()
    for split in counts.values():
        reasons.update(split.reasons)
    filters = {reason for split in counts.values() for reason in split.filters}
    examples = [example for split in counts.values() for example in split.examples]
    rates = manifest.review and manifest.review.rates
    return _template().render(
        manifest=manifest,
        reasons=[
            (reason, count, reason in filters, [e for e in examples if e["reason"] == reason][:3])
            for reason, count in reasons.most_common()
        ],
        lengths=[
            (f"{2**bits // 2:,} to {2**bits - 1:,}", profile.lengths[bits])
            for bits in range(min(profile.lengths), max(profile.lengths) + 1)
        ],
        answers=answers,
        spread=list(zip(SPREAD, rates.spread, strict=True)) if rates else [],
        samples=[_sample(row, folder) for row in profile.samples],
        settings=overrides(manifest.verl),
    )


def conversation(row: dict[str, Any]) -> list[tuple[str, str]]:
    """An exported row of any kind as labelled pieces of text."""
    messages = row.get("messages") or row["prompt"]
    if isinstance(messages, str):
        return [(name, row[name]) for name in ("prompt", "chosen", "rejected")]
    pieces = [(message["role"], message["content"]) for message in messages]
    if "reward_model" in row:
        pieces.append(("ground truth", to_text(row["reward_model"]["ground_truth"])))
    return pieces


def _sample(row: dict[str, Any], folder: Path) -> dict[str, Any]:
    videos = [video.get("frames") or video["video"] for video in row.get("videos") or ()]
    frames = [frame for video in videos if isinstance(video, list) for frame in video]
    images = [image["bytes"] for image in row.get("images") or ()]
    images += [(folder / Path(frame).name).read_bytes() for frame in frames[:_MAX_IMAGES]]
    clips = [("video", video) for video in videos if isinstance(video, str)]
    clips += [("audio", audio) for audio in row.get("audios") or ()]
    return {
        "info": row["extra_info"],
        "pieces": [(label, shorten(text, 2000)) for label, text in conversation(row)],
        "images": list(map(_thumbnail, images[:_MAX_IMAGES])),
        "clips": [(tag, Path(path).name) for tag, path in clips[:_MAX_IMAGES]],
    }


def _thumbnail(content: bytes) -> str:
    from PIL import Image

    with Image.open(io.BytesIO(content)) as image:
        small = image.convert("RGBA")
    small.thumbnail(_THUMBNAIL)
    small.save(buffer := io.BytesIO(), "PNG")
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
