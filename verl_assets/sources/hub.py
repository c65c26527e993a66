"""A dataset repository on the Hugging Face Hub, read through the standard cache."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx2
import huggingface_hub as hf
from huggingface_hub import errors
from huggingface_hub.utils import (
    build_hf_headers,
    disable_progress_bars,
    hf_raise_for_status,
    http_backoff,
    validate_repo_id,
)

from verl_assets.errors import DataError, OutageError, RecipeError, UserError
from verl_assets.recipe.source import Source
from verl_assets.sources.configs import CARD
from verl_assets.sources.selection import FileListing, select
from verl_assets.sources.snapshot import Snapshot, SourceFile

_TIMEOUT_SECONDS = 20
_RETRIES = 3


@dataclass(frozen=True)
class Hub:
    source: Source
    repo: str

    def state(self) -> str:
        """The commit. Offline it comes from the cache; an outage is an error, never a guess."""
        at: dict[str, Any] = {"repo_type": "dataset", "revision": self.source.revision}
        with self._explained():
            if hf.is_offline_mode():
                return hf.resolve_revision(self.repo, **at).resolved
            commit = self._current_commit()
            with suppress(errors.HfHubHTTPError, errors.RevisionResolutionError):
                hf.resolve_revision(self.repo, **at)  # records it in the cache, for offline builds
            return commit

    def snapshot(self) -> Snapshot:
        commit = self.state()
        at: dict[str, Any] = {"repo_type": "dataset", "revision": commit}

        def download(name: str) -> Path:
            return Path(hf.hf_hub_download(self.repo, name, **at))

        with self._explained():
            names, is_whole = self._names(at)
            listing = FileListing(self.repo, names, lambda name: download(name).read_bytes())
            found = select(listing, self.source)
            if found.gaps and not is_whole:
                raise self._not_cached(f" ({found.gaps[0][1]})")
            files = {
                split: [SourceFile.at(name, download(name)) for name in names]
                for split, names in found.splits.items()
            }
        unlisted = (
            f"The cache holds no list of the files of {self.repo}, so it could not be checked "
            "that none is missing. One build without HF_HUB_OFFLINE stores the list."
        )
        origin = {"hub": self.repo, "config": self.source.config, "commit": commit}
        return Snapshot(files, origin, found.notes if is_whole else [unlisted, *found.notes])

    def _current_commit(self) -> str:
        """`resolve_revision` tries only once, and answers from the cache if the Hub is down."""
        validate_repo_id(self.repo)
        url = f"{hf.constants.ENDPOINT}/api/datasets/{self.repo}"
        if self.source.revision:
            url += f"/revision/{quote(self.source.revision, safe='')}"
        response = http_backoff(
            "GET",
            url,
            headers=build_hf_headers(),
            timeout=_TIMEOUT_SECONDS,
            max_retries=_RETRIES,
            base_wait_time=0.5,
            retry_on_exceptions=(httpx2.ReadError, httpx2.RemoteProtocolError),
        )
        hf_raise_for_status(response)
        return str(response.json()["sha"])

    def _names(self, at: dict[str, Any]) -> tuple[list[str], bool]:
        """The repository's files, and whether that is all of them or only those in the cache."""
        # This also stores the listing, so that offline a missing shard is noticed.
        folder = Path(hf.snapshot_download(self.repo, allow_patterns=[CARD], **at))
        try:
            names = [file.path for file in hf.get_cached_repo_tree(self.repo, **at)]
        except errors.CachedRepoTreeNotFoundError:
            if not hf.is_offline_mode():
                raise
            cached = (file for file in sorted(folder.rglob("*")) if not file.is_dir())
            return [file.relative_to(folder).as_posix() for file in cached], False
        return [name for name in names if not name.startswith("/")], True

    def _not_cached(self, detail: str = "") -> DataError:
        return DataError(
            f"Offline mode is on, and the cache does not hold all of {self.repo}{detail}. "
            "Build once without HF_HUB_OFFLINE, or pass --source."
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
            return OutageError(
                f"The Hub is rate-limiting requests for {self.repo}. Wait a few minutes, or set "
                "HF_TOKEN for a higher limit."
            )
        if hf.is_offline_mode():
            return self._not_cached()
        cause = str(error).partition("\n")[0] or type(error).__name__
        is_passing = isinstance(error, httpx2.TransportError) or (status or 0) >= 500
        return (OutageError if is_passing else DataError)(
            f"Cannot get {self.repo} from the Hub ({cause}). Check the network and HF_ENDPOINT, "
            "set HF_HUB_OFFLINE=1 to use the cache, or pass --source."
        )
