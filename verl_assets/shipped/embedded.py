"""Loads Python modules from text, so that a function needs none of its original files."""

import builtins
import hashlib
import sys
import types
from typing import Any


def load_module(sources: dict[str, str], name: str, folder: str = "") -> types.ModuleType:
    """Run `sources[name]`. Its imports find the other sources first, and nobody else's do."""
    prefix = "embedded_" + hashlib.sha256(repr((sources, folder)).encode()).hexdigest()[:12]

    def importer(target: str, *args: Any, **kwargs: Any) -> types.ModuleType:
        if target in sources and target != name:
            return load(target)
        return builtins.__import__(target, *args, **kwargs)

    def load(target: str) -> types.ModuleType:
        key = f"{prefix}_{target}"
        if key not in sys.modules:
            module = sys.modules[key] = types.ModuleType(key)
            module.__file__ = f"{folder or '.'}/{target}.py"
            module.__dict__["__builtins__"] = {**vars(builtins), "__import__": importer}
            try:
                exec(compile(sources[target], module.__file__, "exec"), module.__dict__)
            except BaseException:
                del sys.modules[key]
                raise
        return sys.modules[key]

    return load(name)
