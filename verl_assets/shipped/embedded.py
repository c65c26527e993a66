"""Loads Python modules from text, so that a function needs none of its original files."""

import builtins
import hashlib
import importlib
import importlib.machinery
import sys
import types
from typing import Any


def load_module(sources: dict[str, str], name: str, folder: str = "") -> types.ModuleType:
    """Import `name` from `sources`, which holds each file's text by its path less `.py`.

    The modules find one another before any installed one, and no other code can see them.
    Each takes itself to lie in `folder`.
    """
    package = "embedded_" + hashlib.sha256(repr((sources, folder)).encode()).hexdigest()[:12]
    if package not in sys.modules:
        sys.meta_path.insert(0, _Importer(package, sources, name, folder or "."))
    return importlib.import_module(f"{package}.{_dotted(name)}")


def _dotted(path: str) -> str:
    return path.removesuffix("/__init__").replace(".", "_").replace("/", ".")


class _Importer:
    """Serves the sources to Python's own import system, as the modules of one private package."""

    def __init__(self, package: str, sources: dict[str, str], first: str, folder: str) -> None:
        self.package, self.sources, self.folder = package, sources, folder
        self.paths = {f"{package}.{_dotted(path)}": path for path in sources}
        # A user's math.py that says `import math` means the real one.
        self.top_level = {path.partition("/")[0] for path in sources} - {first}

    def find_spec(self, name: str, *_: Any, **__: Any) -> Any:
        is_package = any(module.startswith(f"{name}.") for module in self.paths)
        if not is_package and name not in self.paths:
            return None
        is_package = is_package or self.paths[name].endswith("/__init__")
        loader: Any = self
        return importlib.machinery.ModuleSpec(name, loader, is_package=is_package)

    def create_module(self, spec: Any) -> None:
        return None

    def exec_module(self, module: types.ModuleType) -> None:
        if path := self.paths.get(module.__name__):
            module.__file__ = f"{self.folder}/{path}.py"
            vars(module)["__builtins__"] = {**vars(builtins), "__import__": self._import}
            code = compile(self.sources[path], module.__file__, "exec", dont_inherit=True)
            exec(code, vars(module))

    def get_source(self, name: str) -> str:
        return self.sources.get(self.paths.get(name, ""), "")

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> types.ModuleType:
        top = name.partition(".")[0]
        if level or top not in self.top_level:
            return builtins.__import__(name, globals, locals, fromlist, level)
        module = builtins.__import__(f"{self.package}.{name}", globals, locals, fromlist)
        return module if fromlist else sys.modules[f"{self.package}.{top}"]
