"""What a build and `check` report of a file, and adding it up over its batches."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

MAX_ROWS = 100
_MAX_ANSWERS = 1000


class ListedFinding(msgspec.Struct):
    file: str
    severity: str
    code: str
    message: str
    count: int
    rows: list[int]

    def __getitem__(self, key: str) -> Any:
        return msgspec.structs.asdict(self)[key]


@dataclass
class Finding:
    file: str
    is_error: bool
    code: str
    fault: str
    effect: str
    """What verl would do."""
    fix: str
    count: int = 0
    rows: list[int] = field(default_factory=list)
    example: str = ""

    @property
    def severity(self) -> str:
        return "error" if self.is_error else "warning"

    def listed(self) -> ListedFinding:
        """As it stands in a manifest, and in the output of `check --json`."""
        parts = f"{self.fault[0].upper()}{self.fault[1:]}.", self.effect, self.fix
        message = " ".join(filter(None, parts))
        return ListedFinding(self.file, self.severity, self.code, message, self.count, self.rows)


@dataclass
class Findings:
    """Those of one file."""

    file: str = ""
    found: dict[tuple[str, str], Finding] = field(default_factory=dict)
    answers: Counter[str | None] = field(default_factory=Counter)
    """For `guessable`, which can be judged only once the file is whole."""

    def add(
        self,
        is_error: bool,
        code: str,
        words: tuple[str, str, str],
        rows: Iterable[int] = (),
        *,
        count: int | None = None,
        example: str = "",
    ) -> None:
        """`words` are the fault, its effect and the fix. `count` is for a whole file's fault."""
        rows = list(rows)
        if rows or count is not None:
            more = Finding(self.file, is_error, code, *words, count or len(rows), rows, example)
            self._merge(more)

    def extend(self, other: "Findings") -> None:
        """Add those of a batch, whose rows already have their numbers in this file."""
        self.answers.update(other.answers)
        if len(self.answers) > 2 * _MAX_ANSWERS:
            kept = Counter(dict(self.answers.most_common(_MAX_ANSWERS)))
            kept[None] += self.answers.total() - kept.total()
            self.answers = kept
        for finding in other.found.values():
            self._merge(replace(finding, file=self.file, rows=list(finding.rows)))

    def renumber(self, rows: Any) -> None:
        """Replace each position by the number that `rows` has there."""
        for finding in self.found.values():
            finding.rows = sorted({int(rows[row]) for row in finding.rows})

    def _merge(self, more: Finding) -> None:
        finding = self.found.setdefault((more.code, more.fault), more)
        if finding is not more:
            finding.count += more.count
            finding.rows += more.rows[:MAX_ROWS]
        finding.rows = sorted(set(finding.rows))[:MAX_ROWS]


def errors_first(files: Iterable[Findings]) -> list[Finding]:
    found = [finding for file in files for finding in file.found.values()]
    return sorted(found, key=lambda finding: not finding.is_error)
