"""A project that is edited at random, and built both from its cache and from nothing."""

import random
import shutil

import pyarrow as pa
import pyarrow.parquet as pq

from verl_assets_tests.project import sums

CHOICES = {
    "prompt": ["{{ question }}", "Answer: {{ question }}", "{{ question | upper }}"],
    "reward": [{"style": "rule"}, {"style": "strict"}, {"scorer": "exact"}],
    "source": [
        {},
        {"where": "answer != '8'"},
        {"sample": 45},
        {"test_size": 0.2},
        {"test_size": 7, "limit": 50},
    ],
    "curate": [
        {},
        {"duplicates": "drop"},
        {"duplicates": "report", "leaks": "drop"},
        {"order": "answer"},
    ],
    "shard_rows": [None, 25],
    "extra_info": [{}, {"asked": "{{ question }}"}],
}


class EditedProject:
    def __init__(self, project, suffix):
        self.project, self.suffix, self.random = project, suffix, random.Random(suffix)
        self.shards = [self._shard() for _ in range(3)]
        self.test = []
        self.keys = {key: values[0] for key, values in CHOICES.items()}

    def _shard(self):
        """With repeats, conflicts and bad rows."""
        rows = sums(self.random.randint(15, 30), self.random.randrange(120))
        for answer in self.random.sample(["7", "", None, None], 2):
            if answer is not None:
                self.random.choice(rows)["answer"] = answer
        return rows

    def edit(self):
        """Returns what it did."""
        shards, choose = self.shards, self.random.choice
        kind = choose(["append", "remove", "reorder", "change", "test", *CHOICES, "source"])
        if kind in CHOICES:
            self.keys[kind] = choose([each for each in CHOICES[kind] if each != self.keys[kind]])
        elif kind == "append" or len(shards) < 3:
            shards.append(self._shard())
        elif kind == "remove":
            shards.remove(choose(shards))
        elif kind == "reorder":
            shards.append(shards.pop(0))
        elif kind == "change":
            choose(choose(shards))["answer"] = str(self.random.randrange(99))
        else:
            self.test = [] if self.test else self._shard()
        return kind

    def save(self):
        folder = self.project.root / "rows"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        files = {f"train-{at:05}": rows for at, rows in enumerate(self.shards)}
        for name, rows in (files | ({"test": self.test} if self.test else {})).items():
            if self.suffix == "jsonl":
                self.project.write(f"rows/{name}.jsonl", rows)
            else:
                table = pa.Table.from_pylist(rows)
                pq.write_table(table, folder / f"{name}.parquet", row_group_size=12)
        keys = {**self.keys, "reward": {**self.keys["reward"], "audit": "skip"}}
        keys["source"] = {"path": str(folder), **keys["source"]}
        return self.project.recipe(folder, max_rejected=0.5, **keys)


def contents(export):
    """A version's name, and the hash of each of its files but the report, which has a date."""
    files = export.manifest.files
    return export.version, {name: f.sha256 for name, f in files.items() if name != "report.html"}
