"""One IO manager for the intermediate stages, and one that publishes exports.

Each finds an asset's folders in its definition metadata, so all recipes can share the two.
"""

from pathlib import Path
from typing import Any

import dagster as dg

from verl_assets.errors import DataError, RecipeError
from verl_assets.export.draft import StagedVersion
from verl_assets.orchestration.failures import explained
from verl_assets.orchestration.metadata import export_metadata, stage_metadata
from verl_assets.stages import stage_pointers
from verl_assets.stages.build import Build
from verl_assets.stages.dataset import Dataset
from verl_assets.trainer.export import Export

STAGE_IO = "verl_assets_stage_io"
EXPORT_IO = "verl_assets_export_io"


def folders(build: Build) -> dict[str, dg.MetadataValue[Any]]:
    places = {"work_folder": str(build.work), "export_folder": build.destinations[0]}
    return {name: dg.MetadataValue.path(place) for name, place in places.items()}


def _folder(context: dg.InputContext, name: str) -> str:
    assert context.upstream_output
    metadata = context.upstream_output.definition_metadata
    if "error" in metadata:  # the stand-in for a recipe that does not load
        raise RecipeError(metadata["error"])
    return str(metadata[name].value)


class _Manager(dg.IOManager):
    def __init__(self, context: dg.InitResourceContext) -> None:
        run = context.run
        self.run_ids = list(filter(None, [run.run_id, run.parent_run_id])) if run else []


class StageIOManager(_Manager):
    """Notes which stored parts an asset stands for, and gives them to whichever asset reads it."""

    def handle_output(self, context: dg.OutputContext, obj: Dataset) -> None:
        with explained():
            stage_pointers.save(obj, context.run_id)
            context.add_output_metadata(stage_metadata(obj, context.asset_key.path[-2]))

    def load_input(self, context: dg.InputContext) -> Dataset:
        with explained():
            work, stage = Path(_folder(context, "work_folder")), context.asset_key.path[-1]
            for run_id in (*self.run_ids[:1], ""):
                if rows := stage_pointers.load(work, stage, run_id):
                    return rows
            raise DataError(
                f"{context.asset_key.to_user_string()} has not been built in {work}. Materialize "
                "it first. If it has been, and steps or runs have a machine or pod each, put "
                "VERL_ASSETS_WORK on storage that they all share."
            )


class ExportIOManager(_Manager):
    """Publishes to a folder, HDFS or S3.

    A downstream asset gets the manifest as a dict, or an Export if it is annotated as one.
    """

    def handle_output(self, context: dg.OutputContext, obj: StagedVersion) -> None:
        with explained():
            exports = obj.publish()
            published = stage_pointers.Published(
                [export.manifest for export in exports], obj.is_current
            )
            stage_pointers.save_published(obj.build.work, context.run_id, published)
        context.add_output_metadata(
            export_metadata(exports, obj.written.tallies.profile, obj.build.settings.model)
        )
        for line in exports[0].kept_source_lines(obj.build.destinations[0]):
            context.log.info(line)

    def load_input(self, context: dg.InputContext) -> Export | dict[str, Any]:
        with explained():
            export = self._find(context)
        return export if context.dagster_type.typing_type is Export else dict(export.manifest)

    def _find(self, context: dg.InputContext) -> Export:
        for run_id in self.run_ids:
            if published := stage_pointers.load_published(
                Path(_folder(context, "work_folder")), run_id
            ):
                return Export(published.manifests[0])
        if export := Export.find(folder := _folder(context, "export_folder")):
            return export
        raise DataError(f"{folder} has no export. Materialize it first.")


IO_MANAGERS = {
    STAGE_IO: dg.IOManagerDefinition(lambda context: StageIOManager(context)),
    EXPORT_IO: dg.IOManagerDefinition(lambda context: ExportIOManager(context)),
}
