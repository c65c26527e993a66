"""Seeing what a user's code reads as it runs, by Python's audit events.

A hook cannot be removed, so this is for worker processes only.
"""

import ast
import functools
import os
import re
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote, urlsplit

from verl_assets.reads import Kind, Reads, state_of
from verl_assets.usercode import UserCode

_SERVICES = {
    "socket.connect": "calls a server",
    "subprocess.Popen": "runs a program",
    "os.system": "runs a program",
}
# These open files from C, or import by a computed name, so no event tells what they read.
_UNSEEN_IN_STDLIB = {"sqlite3", "dbm", "shelve", "ctypes", "importlib", "multiprocessing"}
_SEEN_LIBRARIES = {"numpy", "sympy", "mpmath", "regex", "yaml", "jinja2", "PIL", "bs4", "ftfy"}
"""They read through Python's `open`. Any other library may not."""
_CHANGE_BY_THEMSELVES = ("/proc/", "/sys/", "/dev/")
_watchers: list[Reads] = []


@contextmanager
def watching(code: UserCode) -> Iterator[Reads]:
    _install()
    known = set(sys.modules)
    reads: Reads = {}
    _watchers.append(reads)
    try:
        _note_literals(code)
        for library in sorted(_unseen_readers(code)):
            reads[f"service uses {library}"] = ""
        yield reads
        for name in set(sys.modules) - known:
            _note_path("file", vars(sys.modules[name] or sys).get("__file__"))
    finally:
        _watchers.pop()


@functools.cache
def _install() -> None:
    # Bytecode is checked by a time in whole seconds, and would hide a quick edit.
    sys.dont_write_bytecode = True
    _own_folders()
    sys.addaudithook(_on_event)


@functools.cache
def _own_folders() -> tuple[str, str]:
    return sysconfig.get_path("stdlib"), os.path.dirname(os.path.dirname(__file__)) + os.sep


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if not _watchers:
        return
    if event == "open" and not arguments[2] & os.O_WRONLY:
        _note_path("file", arguments[0])
    elif event == "sqlite3.connect":
        name = os.fsdecode(arguments[0])
        _note_path("file", unquote(urlsplit(name).path) if name.startswith("file:") else name)
    elif event in ("os.listdir", "os.scandir") and not _is_importing():
        _note_path("folder", arguments[0] or ".")
    elif event in _SERVICES:
        _watchers[-1][f"service {_SERVICES[event]}"] = ""


def _is_importing() -> bool:
    return "importlib" in sys._getframe(2).f_code.co_filename


def _note_path(kind: Kind, path: Any) -> None:
    if not isinstance(path, str | bytes | os.PathLike):
        return
    name = os.path.abspath(os.fsdecode(path))
    standard, ours = _own_folders()
    is_standard = name.startswith(standard) and "-packages" not in name
    if not (is_standard or name.startswith((ours, *_CHANGE_BY_THEMSELVES)) or name[-4:] == ".pyc"):
        _note(kind, name)


def _note(kind: Kind, name: str) -> None:
    if (key := f"{kind} {name}") not in _watchers[-1]:
        _watchers[-1][key] = state_of(kind, name)


def _unseen_readers(code: UserCode) -> set[str]:
    words = set(re.findall(r"\w+", "\n".join(dict(code.sources).values())))
    return (set(code.libraries) - _SEEN_LIBRARIES) | (words & _UNSEEN_IN_STDLIB)


def _note_literals(code: UserCode) -> None:
    """No event tells of a variable, or of a file that a library opens from C."""
    trees = [ast.parse(text) for _, text in code.sources]
    nodes = (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant))
    for text in {node.value for node in nodes if isinstance(node.value, str)}:
        if text.isidentifier() and (text.isupper() or text in os.environ):
            _note("variable", text)
        for path in (os.path.expanduser(text), os.path.join(code.folder, text)):
            if os.path.isfile(path):
                _note_path("file", path)
