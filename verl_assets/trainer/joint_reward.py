"""The reward of a job over several exports: each row goes to its own export's function.

`launch` copies this file, and appends the line that makes `compute_score`.
"""

import importlib.util
import sys
from collections.abc import Callable, Mapping
from typing import Any


def routed(files: Mapping[str, str | None]) -> Callable[..., dict[str, float]]:
    """`files` has the reward.py of each data source, or None where verl's own scorer serves."""
    functions = {file: _load(file) for file in set(files.values())}

    def compute_score(data_source: str, **arguments: Any) -> dict[str, float]:
        result = functions[files[data_source]](data_source=data_source, **arguments)
        values: dict[str, Any] = result if isinstance(result, dict) else {"score": result}
        # verl's validation needs the same keys from every row.
        return {"score": float(values["score"]), "acc": float(values.get("acc", values["score"]))}

    return compute_score


def _load(file: str | None) -> Any:
    if file is None:
        from verl.utils.reward_score import default_compute_score

        return default_compute_score
    spec = importlib.util.spec_from_file_location(f"export_reward_{abs(hash(file))}", file)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    # A reward that waits on a server is async, and has this twin.
    return getattr(module, "compute_score_blocking", module.compute_score)
