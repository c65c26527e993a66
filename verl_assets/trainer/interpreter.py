"""What is installed in the trainer's interpreter, found without verl's slow imports."""

import json
import os
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from verl_assets.errors import RecipeError

_LOCATE = """
import importlib.util, json
found = {name: importlib.util.find_spec(name) for name in ("verl", "trl")}
print(json.dumps({name: spec and spec.origin for name, spec in found.items()}))
"""
_LIST_MISSING = """
import importlib.metadata, importlib.util, sys
def has(name):
    return any(importlib.metadata.distributions(name=name)) or importlib.util.find_spec(name)
print(*(name for name in sys.argv[1:] if not has(name)))
"""
_VALUE_HEAD_PLACES = ("experimental/ppo", "models")
TRL_FAULT = "the trainer's trl lacks AutoModelForCausalLMWithValueHead"
TRL_EFFECT = "verl's FSDP engine imports that class whenever trl is installed, and fails."
TRL_CURE = "Run `pip uninstall trl` there, and give TRL an environment of its own."


@dataclass(frozen=True)
class Interpreter:
    path: str = ""
    """Empty where the user has named none."""
    verl_version: str | None = None
    has_unusable_trl: bool = False

    @classmethod
    def inspect(cls, python: str) -> Self:
        if not python:
            return cls()
        if not (program := shutil.which(os.path.expanduser(python))):
            raise RecipeError(f"The trainer's interpreter, {python}, is not a program.")
        path = os.path.abspath(program)
        try:
            found = json.loads(_last_line(path, _LOCATE))
            folders = {name: Path(origin).parent for name, origin in found.items() if origin}
            version = (folders["verl"] / "version/version").read_text().strip()
        except (LookupError, ValueError, AttributeError, OSError):
            return cls(path)
        trl = folders.get("trl")
        is_usable = not trl or any(
            (trl / place / "modeling_value_head.py").exists() for place in _VALUE_HEAD_PLACES
        )
        return cls(path, version, not is_usable)

    def missing(self, libraries: Sequence[str]) -> list[str]:
        """Return those that are installed neither as a distribution nor as a module."""
        return _last_line(self.path, _LIST_MISSING, *libraries).split()

    @property
    def python(self) -> list[str]:
        return [self.path or "python3"]

    @property
    def torchrun(self) -> list[str]:
        if not self.path:
            return ["torchrun"]
        script = Path(self.path).with_name("torchrun")
        return [str(script)] if script.exists() else [self.path, "-m", "torch.distributed.run"]


def _last_line(python: str, code: str, *arguments: str) -> str:
    command = [python, "-c", code, *arguments]
    ran = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace")
    return ran.stdout.removesuffix("\n").rpartition("\n")[2]
