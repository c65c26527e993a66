"""The program that runs a reply against its tests, on this machine or in Sandbox Fusion.

It reads a job as JSON on standard input, and takes further folders of packages as arguments. It
prints the job's password and a verdict, or else fails, which means that the reply could not be
scored. It runs nobody's code in its own process.
"""

import json
import os
import subprocess
import sys
from typing import Any

from verl_assets.shipped.programs.children import Children
from verl_assets.shipped.programs.comparison import has_decimals, same_results, same_tokens
from verl_assets.shipped.programs.confinement import MAX_FILE_BYTES, hide_memory, scratch_folder
from verl_assets.shipped.programs.tester import run_tests

Job = dict[str, Any]

_RUN_SOLUTION = """
__file__ = __import__("sys").argv[0] = "solution.py"
exec(compile(open(__file__, "rb").read(), __file__, "exec"))
"""


def _children(job: Job, folder: str) -> Children:
    return Children(folder, job["seconds"], job["memory_bytes"], job["must_confine"])


def _output(job: Job, given: str, source: str) -> str | None:
    """What a source prints beside the reply's program, or None if it fails.

    Its input and output are files, as in contests, where programs ask for their input's size.
    """
    with scratch_folder() as folder:
        children = _children(job, folder)
        for name, text in (("solution.py", job["code"]), (".stdin", given)):
            with open(os.path.join(folder, name), "wb") as file:
                file.write(text.encode(errors="replace"))
        with open(f"{folder}/.stdin", "rb") as stdin, open(f"{folder}/.stdout", "w+b") as stdout:
            process = children.start_python(source, stdin, stdout)
            if not children.succeeds(process.pid):
                return None
            stdout.seek(0)
            return stdout.read().decode(errors="replace")


def _judge_stdin(job: Job) -> bool | list[str]:
    """With no expected outputs in the job, returns the program's own, for a checker."""
    expected, outputs, size = job["outputs"], [], 0
    among_decimals = has_decimals(expected or [])
    fold = str.lower if job["ignores_case"] else str
    for at, given in enumerate(job["inputs"]):
        printed = _output(job, given, _RUN_SOLUTION)
        if printed is None:
            return False
        if expected is None:
            outputs.append(printed)
            size += len(printed)
            if size > MAX_FILE_BYTES:
                return False
        elif not same_tokens(fold(expected[at]), fold(printed), among_decimals=among_decimals):
            return False
    return outputs or True


def _judge_calls(job: Job) -> bool | list[str]:
    printed = _output(job, json.dumps([job["function"], job["inputs"]]), job["driver"])
    lines = (printed or "").splitlines()
    if len(lines) != len(job["inputs"]):
        return False
    if job["outputs"] is None:
        return lines
    expected = [json.loads(text) for text in job["outputs"]]
    try:
        return same_results(expected, [json.loads(line) for line in lines])
    except (ValueError, RecursionError):
        return False


def _judge_tests(job: Job) -> bool:
    with scratch_folder() as folder:
        children = _children(job, folder)
        candidate: Any = children.start_python(job["driver"], subprocess.PIPE, subprocess.PIPE)
        tester = children.start_check(lambda: run_tests(job, candidate))
        candidate.stdin.close()
        candidate.stdout.close()
        is_passed = children.succeeds(tester)
        children.succeeds(candidate.pid)
        return is_passed


def _verdict(job: Job) -> bool | list[str] | None:
    """None if the program must be confined, and cannot be."""
    kinds = {"stdin": _judge_stdin, "calls": _judge_calls, "tests": _judge_tests}
    try:
        verdict = kinds[job["kind"]](job)
    except subprocess.SubprocessError:  # which is all that is told of an error before `exec`
        if job["must_confine"]:
            return None
        raise
    if not verdict and _output(job, "", "import math") is None:
        raise ChildProcessError("Python itself does not start within the program's limits")
    return verdict


def _judge() -> None:
    hide_memory()
    # The tests must not import a module that the program has written into its folder.
    sys.path[:] = filter(os.path.isabs, [*sys.path, *sys.argv[1:]])
    job = json.load(sys.stdin)
    print(job["password"] + json.dumps(_verdict(job)))


if __name__ == "__main__":
    _judge()
