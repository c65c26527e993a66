"""`preview`: a recipe's first rows, as verl would get them."""

from verl_assets.cli.summary import finding_line
from verl_assets.cli.terminal import say
from verl_assets.execution.preview import preview
from verl_assets.export.row_view import pieces_of
from verl_assets.records.values import shorten, to_json
from verl_assets.stages.build import Build

_MAX_LISTED = 10


def show_preview(build: Build, rows: int, source: str | None = None) -> None:
    result = preview(build, rows, source)
    split, entries = result.split, result.set_aside
    for row in result.table.to_pylist() if result.table else ():
        say(f"{split} row {row['extra_info']['index']}", bold=True)
        pieces = [(piece.title, piece.text) for piece in pieces_of(row)]
        sizes = [f"{len(image['bytes']):,} bytes" for image in row.get("images") or ()]
        pieces += [
            ("data_source", row.get("data_source")),
            ("images", ", ".join(sizes)),
            *((name, to_json(row[name])) for name in ("videos", "audios") if name in row),
            ("extra_info", to_json(shorten(row["extra_info"], 80))),
        ]
        for label, text in pieces:
            if text:
                say(f"  {label}: " + shorten(text, 2000).replace("\n", "\n    "))
        say()
    for entry in entries[:_MAX_LISTED]:
        say(f"Set aside: {split} row {entry['row']}: {entry['reason']}: {entry['detail']}")
    if len(entries) > _MAX_LISTED:
        say(f"... and {len(entries) - _MAX_LISTED:,} more.")
    for note in result.notes:
        say(note)
    for finding in result.findings:
        say(finding_line(finding.listed()))
    if result.audit_counts:
        say(f"Reward audit of the rows tried: {result.audit_counts}")
    result.require_rows()
