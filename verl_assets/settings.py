"""Where things live, read from the environment when asked and never at import."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any


def _variable(name: str, default: str) -> str:
    return os.environ.get(f"VERL_ASSETS_{name}") or default


def _folder(name: str, default: str) -> Path:
    return Path(_variable(name, default)).expanduser().absolute()


def is_url(location: str) -> bool:
    return "://" in location


def absolute(location: str, base: Path | None = None) -> str:
    """A URL as it is, or a path made absolute against `base` or the current folder."""
    location = location.removeprefix("file://")
    if is_url(location):
        return location
    return os.path.abspath((base or Path()) / os.path.expanduser(location))


@dataclass(frozen=True)
class Settings:
    out: str = field(default_factory=lambda: absolute(_variable("OUT", "data")))
    recipes: Path = field(default_factory=lambda: _folder("RECIPES", "recipes"))
    work: Path = field(default_factory=lambda: _folder("WORK", ".verl-assets"))
    trainer_python: str = field(default_factory=lambda: _variable("TRAINER_PYTHON", ""))
    model: str = field(default_factory=lambda: _variable("MODEL", ""))
    part_versions: tuple[tuple[str, str], ...] = ()
    """For a rebuild: the version to read of each other export, in place of its current one."""

    def at(self, **folders: str | Path | None) -> "Settings":
        """With `out`, `recipes` or `work` replaced, where one is given."""
        given = {name: absolute(str(folder)) for name, folder in folders.items() if folder}
        changes: dict[str, Any] = {k: v if k == "out" else Path(v) for k, v in given.items()}
        return replace(self, **changes)

    def export_folder(self, name: str) -> str:
        return f"{self.out.rstrip('/')}/{name}"
