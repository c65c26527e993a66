"""Choosing the rows that the report shows: those that were set aside or flagged, and samples."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from verl_assets.drafting.names import QUESTIONS
from verl_assets.export.row_view import Piece, fields_of, pieces_of
from verl_assets.export.version_rows import Row, VersionRows, name_of
from verl_assets.formats.media.thumbnails import thumbnail
from verl_assets.manifest.model import FLAGGED, MANIFEST, REJECTED
from verl_assets.records.batch import Entry
from verl_assets.records.ledger import Counts
from verl_assets.schema.findings import ListedFinding

MOST_FINDINGS = 50
_MOST_ROWS = 1000
_MOST_CHARACTERS = 1_000_000
"""For one reason, so that the page stays quick to open."""
_UNREMARKABLE = ("filtered", "over_limit", "not_sampled", "not_drawn", "pass_rate")
_MOST_UNREMARKABLE = 50
_GROUPS_PER_FINDING = 4
_SAMPLES = {"train": 4}
_MOST_MEDIA = 4
_OPENING = 70


@dataclass
class RowCard:
    """One row as the page shows it."""

    split: str
    index: int | None
    pieces: list[Piece]
    detail: str = ""
    origin: str = ""
    """Its file and line, or its part of a mix."""
    images: list[str] = field(default_factory=list)
    clips: list[tuple[str, str]] = field(default_factory=list)
    """The tag and the file of each video or sound."""
    match: "RowCard | None" = None

    @property
    def opening(self) -> str:
        """The start of the row's question, by which a reader knows it in a list."""
        asked = [p for p in self.pieces if p.label in ("user", *QUESTIONS)]
        text = (asked[0] if asked else max(self.pieces, key=lambda piece: len(piece.text))).text
        return text if len(text) <= _OPENING else f"{text[:_OPENING]}…"

    @property
    def size(self) -> int:
        own = sum(len(piece.text) for piece in self.pieces) + sum(map(len, self.images))
        return own + (self.match.size if self.match else 0)


@dataclass
class ReasonGroup:
    """The rows that share a reason or a finding."""

    reason: str
    fate: str
    count: int
    cards: list[RowCard]
    file: str
    """Lists more of them."""
    message: str = ""


def listed_groups(rows: VersionRows, counts: dict[str, Counts]) -> list[ReasonGroup]:
    """Return the findings, then the rejected, flagged and filtered rows. Suspects stand apart."""
    reasons = sum((Counter(split.reasons) for split in counts.values()), Counter[str]())
    filters = {reason for split in counts.values() for reason in split.filters}
    lists = [
        *((REJECTED, "rejected", r, n) for r, n in reasons.most_common() if r not in filters),
        *((FLAGGED, "flagged", r, n) for r, n in rows.manifest.flagged.items()),
        *((REJECTED, "filtered", r, n) for r, n in reasons.most_common() if r in filters),
    ]
    groups = [_finding(rows, finding) for finding in rows.manifest.findings[:MOST_FINDINGS]]
    for file, fate, reason, count in (each for each in lists if each[2] != "suspect"):
        most = _MOST_UNREMARKABLE if reason in _UNREMARKABLE else _MOST_ROWS
        entries = itertools.islice(rows.entries_with(file, reason), min(most, count))
        cards = _that_fit(map(_entry_card, entries))
        groups.append(ReasonGroup(reason, fate, count, cards, file))
    return groups


def samples(rows: VersionRows, tool_schemas: str) -> list[RowCard]:
    """Return distinct rows from all over each split, and from every part of a mix."""
    places = [
        p for split in rows.manifest.splits for p in rows.spread(split, _SAMPLES.get(split, 2))
    ]
    found, distinct = rows.read(places), dict[object, Row]()
    for place in places:
        distinct.setdefault(name_of(found[place]) or place, found[place])
    return [_row_card(row, rows, tool_schemas) for row in distinct.values()]


def _finding(rows: VersionRows, finding: ListedFinding) -> ReasonGroup:
    file, splits = rows.manifest.files.get(finding.file), rows.manifest.splits
    found: list[Row] = []
    if file and file.split and finding.rows:
        places = [own[0] for own in rows.places(file.split, finding.rows).values()]
        found = list(rows.read(places, _GROUPS_PER_FINDING).values())
    cards = _that_fit(_row_card(row, rows) for row in found)
    if file and cards and finding.code in ("duplicate", "conflicting_answers", "overlap"):
        among = [s for s in splits if (s == file.split) != (finding.code == "overlap")]
        for card, twin in zip(cards, rows.twins(found[: len(cards)], among), strict=True):
            card.match = _row_card(twin, rows) if twin else None
    return ReasonGroup(
        finding.code, f"with a {finding.severity}", finding.count, cards, MANIFEST, finding.message
    )


def _that_fit(cards: Iterable[RowCard]) -> list[RowCard]:
    kept, size = [], 0
    for card in cards:
        kept.append(card)
        if (size := size + card.size) > _MOST_CHARACTERS:
            break
    return kept


def _entry_card(entry: Entry) -> RowCard:
    line = f", line {entry['line']:,}" if entry.get("line") else ""
    origin = entry.get("source") or f"{entry.get('file') or ''}{line}"
    fields = fields_of(entry.get("record"))
    card = RowCard(entry.get("split", ""), entry["row"], fields, entry.get("detail", ""), origin)
    card.match = _entry_card(entry["matched"]) if entry.get("matched") else None
    return card


def _row_card(row: Row, rows: VersionRows, tool_schemas: str = "") -> RowCard:
    split, index = name_of(row) or ("", None)
    card = RowCard(split, index, pieces_of(row, tool_schemas))
    if "mix" in rows.manifest.recipe and (origin := row.get("extra_info", {}).get("origin")):
        card.origin = f"row {origin['index']} of {origin['recipe']}"
    videos = [video.get("frames") or video["video"] for video in row.get("videos") or ()]
    card.images = list(map(thumbnail, itertools.islice(_images(row, videos, rows), _MOST_MEDIA)))
    clips = [("video", video) for video in videos if isinstance(video, str)]
    clips += [("audio", audio) for audio in row.get("audios") or ()]
    card.clips = [(tag, Path(path).name) for tag, path in clips[:_MOST_MEDIA]]
    return card


def _images(row: Row, videos: list[str | list[str]], rows: VersionRows) -> Iterator[bytes]:
    yield from (image["bytes"] for image in row.get("images") or ())
    for frame in (frame for video in videos if isinstance(video, list) for frame in video):
        yield rows.local(Path(frame).name).read_bytes()
