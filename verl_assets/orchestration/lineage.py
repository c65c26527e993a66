"""An asset's declared columns, and which of the source's fields each comes from."""

from collections import defaultdict
from typing import Any

import dagster as dg

from verl_assets.formats.kinds import format_for, media_in
from verl_assets.orchestration.naming import Naming
from verl_assets.schema.schemas import Schema
from verl_assets.stages import chain
from verl_assets.stages.assembly import SETTINGS
from verl_assets.stages.base import Stage
from verl_assets.stages.build import Build


def declared_columns(schema: Schema) -> dg.TableSchema:
    return dg.TableSchema(
        [
            dg.TableColumn(
                name,
                str(column.dtype or "any"),
                column.description,
                dg.TableColumnConstraints(nullable=column.nullable),
            )
            for name, column in schema.columns.items()
            if column.required
        ]
    )


def lineage_metadata(build: Build, stage: type[Stage], naming: Naming) -> dict[str, Any]:
    lineage = _column_lineage(build, stage, naming)
    return {"dagster/column_lineage": lineage} if lineage.deps_by_column else {}


def _column_lineage(build: Build, stage: type[Stage], naming: Naming) -> dg.TableColumnLineage:
    deps: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for use in stage.uses(build.recipe):
        fields = [str(path[0]) for path in use.template.fields if path]
        if use.column and fields:
            deps[use.column] |= {("raw", field) for field in fields}
    if stage.name == "exported":
        deps |= _exported(build)
    return dg.TableColumnLineage(
        {
            column: [dg.TableColumnDep(naming.key(build.name, s), c) for s, c in sorted(origins)]
            for column, origins in deps.items()
            if origins
        }
    )


def _exported(build: Build) -> dict[str, set[tuple[str, str]]]:
    recipe = build.recipe
    stage_of = {
        column: stage.name
        for stage in chain.stored_stages(recipe)[1:]
        for column in (
            *(name for name, c in stage.schema(recipe).columns.items() if c.required),
            *(use.column for use in stage.uses(recipe) if use.column),
        )
    }
    made_from = {
        **format_for(recipe).made_from,
        **{media.name: (media.name,) for media in media_in(recipe)},
        "extra_info": [name for name in stage_of if name.startswith("info.") or name in SETTINGS],
    }
    return {
        column: {(stage_of[name], name) for name in names if name in stage_of}
        for column, names in made_from.items()
    }
