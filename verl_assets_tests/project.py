"""A user's folder, and the commands that they run in it."""

import hashlib
import json
import os
import runpy
import signal
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import yaml
from click.testing import CliRunner

from verl_assets.cli.main import cli

BIN = Path(sys.executable).parent


def sums(count, start=0):
    numbers = range(start, start + count)
    return [{"question": f"What is {n} plus {n}?", "answer": str(2 * n)} for n in numbers]


def jsonl(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def read_jsonl(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


def sha256(path):
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def heed_signals():
    """Tests in the background ignore Ctrl-C, and once Dagster has run in them, SIGTERM too."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)


class Project:
    def __init__(self, root):
        self.root = root

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        content = jsonl(content) if isinstance(content, list) else content
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def recipe(self, data=None, name="mine", **keys):
        """A recipe over records or a path. A dict under `source` or `reward` adds to the usual."""
        path = self.write(f"{name}.jsonl", data) if isinstance(data, list) else data
        usual = {
            "source": {"path": path and str(path)},
            "prompt": "{{ question }}",
            "reward": {"scorer": "gsm8k", "answer": "answer"},
        }
        for key, value in keys.items():
            merges = key in ("source", "reward") and value
            usual[key] = {**usual[key], **value} if merges else value
        return self.write(f"recipes/{name}.yaml", yaml.safe_dump(usual, sort_keys=False))

    def run(self, *arguments, status=0):
        result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    def start(self, program, *arguments, log=subprocess.PIPE, **variables):
        return subprocess.Popen(
            [BIN / program, *map(str, arguments)],
            cwd=self.root,
            env={**os.environ, "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", **variables},
            stdout=log,
            stderr=subprocess.STDOUT,
            text=True,
            preexec_fn=heed_signals,
        )

    def spawn(self, *arguments, program="verl-assets", status=0, timeout=300, **variables):
        """The same in a process of its own."""
        with self.start(program, *arguments, **variables) as process:
            try:
                output = process.communicate(timeout=timeout)[0]
            finally:
                process.kill()
        assert process.returncode == status, output
        assert program != "verl-assets" or "Traceback" not in output, output
        return output

    def build(self, data=None, status=0, **keys):
        self.recipe(data, **keys)
        return self.run("build", keys.get("name", "mine"), status=status)

    def export(self, name="mine"):
        return self.root / "data" / name

    def rows(self, name="mine", split="train"):
        return pq.read_table(self.export(name) / f"{split}.parquet").to_pylist()

    def truths(self, name="mine", split="train"):
        return [row["reward_model"]["ground_truth"] for row in self.rows(name, split)]

    def prompts(self, name="mine", split="train"):
        return [row["prompt"][-1]["content"] for row in self.rows(name, split)]

    def indexes(self, name="mine", split="train"):
        return [row["extra_info"]["index"] for row in self.rows(name, split)]

    def listed(self, name="mine", file="rejected.jsonl"):
        return read_jsonl(self.export(name) / file)

    def reasons(self, name="mine", file="rejected.jsonl"):
        return {entry["row"]: entry["reason"] for entry in self.listed(name, file)}

    def manifest(self, name="mine"):
        return json.loads((self.export(name) / "manifest.json").read_text())

    def reward(self, name="mine"):
        return runpy.run_path(str(self.export(name) / "reward.py"))["compute_score"]

    def published(self, name="mine"):
        """Every file of an export, and its hash."""
        folder = self.export(name)
        files = [path for path in folder.rglob("*") if path.is_file() and path.name != ".lock"]
        return {str(path.relative_to(folder)): sha256(path) for path in files}

    def findings(self, name="mine"):
        return {finding["code"]: finding for finding in self.manifest(name)["findings"]}

    def checked(self, *arguments, status=0):
        findings = json.loads(self.run("check", "--json", *arguments, status=status))["findings"]
        return {finding["code"]: finding for finding in findings}

    def version(self, name="mine"):
        return self.export(name) / "versions" / self.manifest(name)["version"]
