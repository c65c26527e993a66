"""report.html: one page that opens offline, and needs no other file but to play a clip."""

import base64
import functools
import hashlib
import re
from pathlib import Path

import jinja2
from markupsafe import Markup, escape

from verl_assets.export.profile import Profile
from verl_assets.export.reasons import in_words
from verl_assets.export.report_rows import MOST_FINDINGS, listed_groups, samples
from verl_assets.export.row_view import Piece, readable
from verl_assets.export.version_rows import VersionRows
from verl_assets.manifest import statements
from verl_assets.manifest.model import Manifest
from verl_assets.records.ledger import Counts
from verl_assets.records.review import SPREAD, Example
from verl_assets.trainer.launch_line import launch_line
from verl_assets.trainer.overrides import overrides

_HERE = Path(__file__).parent
_CODE = re.compile(r"(?<!`)`([^`\n]+)`(?!`)")


def render_report(
    counts: dict[str, Counts],
    profile: Profile,
    answers: list[tuple[str, int]],
    folder: Path,
    manifest: Manifest,
    *,
    tool_schemas: str = "",
) -> str:
    """`folder` holds the version's files, and `tool_schemas` the JSON that every prompt gets."""
    rows, rates = VersionRows(manifest, folder.joinpath), manifest.review and manifest.review.rates
    script = (_HERE / "report.js").read_text(encoding="utf-8")
    return _template().render(
        manifest=manifest,
        statements=statements,
        groups=listed_groups(rows, counts),
        most_findings=MOST_FINDINGS,
        samples=samples(rows, tool_schemas),
        lengths=[
            (f"{2**bits // 2:,} to {2**bits - 1:,}", profile.lengths[bits])
            for bits in range(min(profile.lengths), max(profile.lengths) + 1)
        ],
        answers=answers,
        spread=list(zip(SPREAD, rates.spread, strict=True)) if rates else [],
        launch=launch_line(manifest, manifest.model),
        settings=overrides(manifest.verl),
        style=Markup((_HERE / "report.css").read_text(encoding="utf-8")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters.update(
        number="{:,}".format, readable=readable, words=in_words, prose=_prose, spelling=_spelling
    )
    environment.globals.update(Piece=Piece, row_command=statements.row_command)
    return environment.get_template("report.html")


def _prose(sentence: str) -> Markup:
    """Set what one of our own sentences has in backticks as code."""
    return Markup(_CODE.sub(r"<code>\1</code>", str(escape(sentence))))


def _spelling(example: Example) -> str:
    """Return the line in which a reply gives its answer, as the model spelled it."""
    lines = example.reply.strip().splitlines() or [""]
    return next((line for line in reversed(lines) if example.answer in line), lines[-1])[-120:]
