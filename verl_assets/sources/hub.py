"""A dataset repository on the Hugging Face Hub, read through the standard cache."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx2
import huggingface_hub as hf
from huggingface_hub import errors
from huggingface_hub.utils import disable_progress_bars

from verl_assets.errors import DataError, RecipeError, UserError, nearest
from verl_assets.recipe.source import Source
from verl_assets.sources import layout
from verl_assets.sources.readers import is_data_file
from verl_assets.sources.snapshot import Snapshot, SourceFile

_CARD = "README.md"


@dataclass(frozen=True)
class Hub:
    source: Source
    repo: str

    def state(self) -> str:
        """The commit. Offline it comes from the cache; an outage is an error, never a guess."""
        with self._explained():
            api, revision = hf.HfApi(), self.source.revision
            if not hf.is_offline_mode():
                api.dataset_info(self.repo, revision=revision, timeout=20)
            return api.resolve_revision(self.repo, repo_type="dataset", revision=revision).resolved

    def snapshot(self) -> Snapshot:
        commit = self.state()
        at: dict[str, Any] = {"repo_type": "dataset", "revision": commit}
        with self._explained():
            # This also stores the listing, so that offline a missing shard is noticed.
            folder = Path(hf.snapshot_download(self.repo, allow_patterns=[_CARD], **at))
            names = [file.path for file in hf.get_cached_repo_tree(self.repo, **at)]
            splits = layout.chosen(self._layout(names, folder), self.source, lenient=False)
            files = {
                split: [
                    SourceFile.at(name, Path(hf.hf_hub_download(self.repo, name, **at)))
                    for name in files
                ]
                for split, files in splits.items()
            }
        return Snapshot(files, {"hub": self.repo, "config": self.source.config, "commit": commit})

    def _layout(self, names: list[str], folder: Path) -> layout.Layout:
        names = [name for name in names if not layout.is_hidden(name) and not name.startswith("/")]
        if self.source.files:
            return layout.named_files(self.source.files, names, self.repo)
        data = [name for name in names if is_data_file(name) and "dataset_info" not in name]
        if not data and any(name.endswith(".py") for name in names):
            raise RecipeError(
                f"{self.repo} has only a loading script, which is never run. Try "
                "`revision: refs/convert/parquet`, or download its data and set `source.path`."
            )
        if not data:
            raise RecipeError(f"{self.repo} holds no data file that can be read.")
        return self._splits_of_config(data, folder / _CARD)

    def _splits_of_config(self, names: list[str], card: Path) -> layout.Layout:
        """Ask `datasets`, on empty stand-ins for the files: its rules, with no download."""
        import datasets

        with tempfile.TemporaryDirectory() as scratch:
            root = Path(scratch).resolve() / "repo"
            for name in names:
                (root / name).parent.mkdir(parents=True, exist_ok=True)
                (root / name).touch()
            if card.exists():
                (root / _CARD).write_bytes(card.read_bytes())
            try:
                configs = datasets.get_dataset_config_names(str(root))
                self._require_config(configs, datasets.get_dataset_default_config_name(str(root)))
                builder = datasets.load_dataset_builder(
                    str(root), self.source.config, cache_dir=scratch
                )
                return {
                    layout.split_name(str(split)): [str(Path(f).relative_to(root)) for f in files]
                    for split, files in builder.config.data_files.items()
                }
            except (ValueError, OSError) as error:
                raise RecipeError(
                    f"Cannot tell the splits of {self.repo}: "
                    f"{str(error).replace(str(root), self.repo)[:300]}. "
                    "Name each split's files in `source.files`."
                ) from error

    def _require_config(self, configs: list[str], default: str | None) -> None:
        config = self.source.config
        if config is None and default is None:
            raise RecipeError(
                f"{self.repo} has the configs {', '.join(configs[:40])}. Set `source.config`."
            )
        if config is not None and config not in configs:
            raise RecipeError(
                f"source.config: {self.repo} has no config '{config}'. {nearest(config, configs)}"
            )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        logger = logging.getLogger("huggingface_hub._snapshot_download")
        logger.setLevel(logging.ERROR)  # it warns of a repository with no README
        try:
            with disable_progress_bars():
                yield
        except (
            OSError,
            httpx2.HTTPError,
            errors.HFValidationError,
            errors.RevisionResolutionError,
            errors.CachedRepoTreeNotFoundError,
        ) as error:
            raise self._explain(error) from None

    def _explain(self, error: BaseException) -> UserError:
        while error.__cause__ and not isinstance(error, errors.HfHubHTTPError):
            error = error.__cause__
        status = error.response.status_code if isinstance(error, errors.HfHubHTTPError) else None
        if isinstance(error, errors.GatedRepoError):
            return DataError(
                f"{self.repo} is gated. Accept its terms on its Hub page, and set HF_TOKEN to a "
                "token of that account."
            )
        if isinstance(error, errors.RevisionNotFoundError):
            return RecipeError(
                f"source.revision: {self.repo} has no branch, tag or commit "
                f"'{self.source.revision}'."
            )
        if isinstance(error, errors.RepositoryNotFoundError | errors.HFValidationError):
            return RecipeError(
                f"The Hub has no dataset {self.repo}. Check the spelling; if it is private, "
                "set HF_TOKEN to a token that can read it."
            )
        if status in (401, 403):
            return DataError(f"The Hub refused access to {self.repo}. Check HF_TOKEN.")
        if status == 429:
            return DataError(
                f"The Hub is rate-limiting requests for {self.repo}. Wait a few minutes, or set "
                "HF_TOKEN for a higher limit."
            )
        if hf.is_offline_mode():
            return DataError(
                f"Offline mode is on, and the cache does not hold all of {self.repo}. "
                "Build once without HF_HUB_OFFLINE, or pass --source."
            )
        return DataError(
            f"Cannot get {self.repo} from the Hub ({str(error).splitlines()[:1]}). Check the "
            "network and HF_ENDPOINT, set HF_HUB_OFFLINE=1 to use the cache, or pass --source."
        )
