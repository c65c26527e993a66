"""The trainer's interpreter, kept running so that verl is imported once for many rehearsals."""

import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any, Self

from verl_assets.errors import RecipeError, UserError
from verl_assets.rehearsal.worker.record import Seen
from verl_assets.trainer.interpreter import Interpreter

# Loads the worker as a package of its own, so that nothing is added to the trainer's sys.path.
_START = """
import importlib, importlib.util, sys
spec = importlib.util.spec_from_file_location("verl_assets_rehearsal", sys.argv[1])
sys.modules[spec.name] = importlib.util.module_from_spec(spec)
importlib.import_module(spec.name + ".serve").main()
"""
_QUIET = {
    "CUDA_VISIBLE_DEVICES": "",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_UPDATE_DOWNLOAD_COUNTS": "0",
    "HF_DATASETS_DISABLE_PROGRESS_BARS": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    # Thread pools do not survive a fork.
    "OMP_NUM_THREADS": "1",
    "TOKENIZERS_PARALLELISM": "false",
    # A cut prompt and an unknown tool are known only by verl's warnings.
    "VERL_LOGGING_LEVEL": "WARN",
}


class CouldNotRunError(UserError):
    """There is no verl here that a rehearsal can drive. That says nothing about the export."""

    exit_code = 2

    def __init__(self, reason: str) -> None:
        super().__init__(f"The rehearsal could not run: {reason}")


class TrainerProcess:
    """Starts importing verl at once, while the caller reads its sample."""

    def __init__(self, python: str) -> None:
        if not python:
            raise CouldNotRunError(
                "it needs the Python that verl is installed in. "
                "Pass --trainer-python, or set VERL_ASSETS_TRAINER_PYTHON."
            )
        try:
            self.interpreter = Interpreter.inspect(python)
        except RecipeError as error:
            raise CouldNotRunError(str(error)) from None
        self.python, self.verl_version = python, ""
        self._scratch = tempfile.TemporaryDirectory(prefix="verl-assets-")
        self._log = Path(self._scratch.name, "log")
        worker = Path(__file__).with_name("worker") / "__init__.py"
        with self._log.open("ab") as log:
            self._process: Any = subprocess.Popen(
                [self.interpreter.path, "-c", _START, worker],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                cwd=self._scratch.name,
                env={**os.environ, **_QUIET, "HF_DATASETS_CACHE": f"{self._scratch.name}/datasets"},
                start_new_session=True,
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.terminate()
        self._process.communicate()
        self._scratch.cleanup()

    def observe(self, request: dict[str, Any], scratch: Path) -> Seen:
        """What the worker recorded, and the `status` that its process ended with."""
        if not self.verl_version:
            self.verl_version = self._answer()["verl"]
        record = scratch / "record.json"
        place = {"record": str(record), "scratch": str(scratch), "cwd": os.getcwd()}
        line = json.dumps({**request, **place, "environment": {**os.environ, **_QUIET}})
        print(line, file=self._process.stdin, flush=True)
        status = self._answer()["status"]
        seen: Seen = json.loads(record.read_text(encoding="utf-8"))
        return {**seen, "status": status}

    def _answer(self) -> dict[str, Any]:
        if not (line := self._process.stdout.readline()):
            last = self._log.read_text(errors="replace").strip().rpartition("\n")[2][:300]
            raise CouldNotRunError(f"{self.python} stopped. {last}")
        answer: dict[str, Any] = json.loads(line)
        if "unavailable" in answer:
            raise CouldNotRunError(
                f"{self.python} has no verl trainer that it knows ({answer['unavailable']}). "
                "It needs verl 0.9 with its `verl-core` extra."
            )
        return answer
