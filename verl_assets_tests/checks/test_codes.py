"""The manual lists exactly the codes that the source can give."""

import ast
import re

import pyarrow as pa

from verl_assets.checks import repeats
from verl_assets.checks.rows import RowCheck
from verl_assets.formats.kinds import formats
from verl_assets.rehearsal import problems
from verl_assets.rewards.audit.faults import FAILURES
from verl_assets_tests.places import PROJECT

CODE = r"[a-z]+(?:_[a-z]+)*"
# By the name of a call, the place of the code among its arguments.
PLACES = {"Rule": 0, "Doubt": 0, "PromptFault": 0, "add": 1}


def listed(page, heading):
    section = (PROJECT / "docs" / page).read_text().split(f"## {heading}\n")[1].split("\n## ")[0]
    cells = [line.split("|")[1] for line in section.splitlines() if line.startswith("| `")]
    return set(re.findall(f"`({CODE})`", " ".join(cells)))


def written_in(*folders):
    files = [file for name in folders for file in (PROJECT / "verl_assets" / name).rglob("*.py")]
    for node in (node for file in files for node in ast.walk(ast.parse(file.read_text()))):
        name = ast.unparse(node.func).rpartition(".")[2] if isinstance(node, ast.Call) else None
        for argument in node.args[PLACES[name] :][:1] if name in PLACES else ():
            yield from re.findall(f"^'({CODE})'$", ast.unparse(argument))


def test_the_codes_of_findings():
    schemas = [RowCheck(each, foreign=pa.schema([])).schema for each in formats().values()]
    codes = {rule.code for schema in schemas for rule in schema.rules}
    codes |= {
        *written_in("checks", "formats", "rewards/audit", "scorers", "schema"),
        *FAILURES,
        *repeats._WORDS,
    }
    codes |= {"prompt_too_long", "chat_template_error"}  # a tokenizer's reasons, passed on
    codes -= {"too_many_rejected", "unaccounted", "empty_split"}  # rules for a build's counts
    assert listed("check.md", "Findings") == codes


def test_the_codes_of_a_rehearsal():
    assert listed("training.md", "Problems") >= problems.PROBLEMS.keys()
