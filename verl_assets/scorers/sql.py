"""A query, against what the reference query gives on the row's SQLite database, as in Spider."""

import functools
import glob
import json
import re
import sqlite3
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

from verl_assets.errors import RecipeError, RowError
from verl_assets.records.values import parsed, to_json, to_text
from verl_assets.scorers.base import Scorer
from verl_assets.shipped.attempt import Attempt, UnscoredError
from verl_assets.shipped.queries import QueryError, gives_same_result, query_in, result_of
from verl_assets.templates.keys import Section, Text

if TYPE_CHECKING:
    import pyarrow as pa

    from verl_assets.records.batch import Batch, Problems

_SHIPPED_FOLDER = "databases"
_EXPRESSION = re.compile(r"(?:\{\{.*?\}\})+")
_DEFINITIONS = """SELECT sql FROM sqlite_master
WHERE type IN ('table', 'view') AND substr(name, 1, 7) != 'sqlite_' ORDER BY rowid"""


def grade(attempt: Attempt) -> float:
    truth, query = json.loads(attempt.truth), query_in(attempt.reply)
    if not query.strip():
        return 0.0
    try:
        return float(gives_same_result(attempt.folder / truth["database"], truth["query"], query))
    except (QueryError, sqlite3.Error) as error:
        where = f"{truth['database']} in {attempt.folder}"
        raise UnscoredError(f"the reference query fails on {where}: {error}") from None


class SqlParameters(Section):
    database: Text | None = None
    """For `sql`: a template for the path of the row's SQLite file, in which an expression stands
    for a name or a part of one. Every file that it can match ships with the export.
    `{{ verl.schema }}` is the file's schema."""


class Sql(Scorer):
    name = "sql"
    summary = "A query, which must give the rows that the answer's query gives on `database`."
    parameters: SqlParameters = SqlParameters.model_construct()
    grade = staticmethod(grade)
    variables = ("schema",)
    ability = "sql"
    instruction = "Write one SQLite query, inside a ```sql block."
    reply_formats = ("```sql\n{answer}\n```",)
    free_answers = ("SELECT 1 WHERE 0", "SELECT 0", "SELECT 1", "SELECT NULL")
    plain_answers = False
    timeout = 60.0
    example: ClassVar[Mapping[str, Any]] = {"answer": "SELECT 6 * 7"}

    def given(self, parameters: Section) -> Self:
        scorer = super().given(parameters)
        if not scorer.parameters.database:
            raise ValueError("`sql` needs `database`, the path of each row's SQLite file")
        return scorer

    def files(self) -> dict[str, Path]:
        root, pattern = self._location()
        found = sorted(path for path in root.glob(pattern) if path.is_file())
        if not found:
            raise RecipeError(f"reward.database: no file matches {root / pattern}.")
        return {self._shipped_name(path): path for path in found}

    def truth_fields(self) -> dict[str, Any]:
        return {"database": self.parameters.database}

    def variable(self, name: str, batch: "Batch", problems: "Problems") -> "pa.Array":
        import pyarrow as pa

        from verl_assets.templates.template import template

        paths = template(str(self.parameters.database)).evaluate(batch, problems)
        schema = functools.cache(lambda path: _schema(self._checked(path)))
        return pa.array(problems.each(schema, paths), pa.string())

    def clean(self, answer: Any) -> str:
        if answer["answer"] is None or not (query := query_in(to_text(answer["answer"])).strip()):
            return ""
        database = self._checked(answer["database"])
        try:
            result_of(database, query)
        except QueryError as error:
            raise RowError("reference_failed", f"the reference query fails: {error}") from None
        except sqlite3.Error as error:
            raise RowError("bad_database", f"{database.name} cannot be read: {error}") from None
        return to_json({"query": query, "database": self._shipped_name(database)})

    def fault(self, ground_truth: Any) -> str | None:
        truth = parsed(ground_truth)
        is_ours = isinstance(truth, dict) and truth.keys() == {"query", "database"}
        return None if is_ours else "holds no `query` and `database`"

    def right_answer(self, ground_truth: Any) -> str:
        return str(json.loads(ground_truth)["query"])

    def wrong_answer(self, ground_truth: Any) -> str:
        return "SELECT 'not the answer'"

    def _location(self) -> tuple[Path, str]:
        """The folder that holds all the databases, and a pattern for their paths within it."""
        first, *rest = _EXPRESSION.split(str(self.parameters.database))
        folder, _, start = first.rpartition("/")
        return Path(f"{folder}/"), "*".join(map(glob.escape, [start, *rest]))

    def _shipped_name(self, path: Path) -> str:
        return f"{_SHIPPED_FOLDER}/{path.relative_to(self._location()[0]).as_posix()}"

    def _checked(self, rendered: str) -> Path:
        """A row's database, if it is among `files`. A row's values cannot lead anywhere else."""
        (root, pattern), path = self._location(), Path(rendered)
        inside = path.parts[len(root.parts) :]
        if ".." in inside or len(inside) != len(Path(pattern).parts) or not path.is_file():
            raise RowError("bad_database", f"{'/'.join(inside)} is not among the files {pattern}")
        if (log := Path(f"{path}-wal")).exists() and log.stat().st_size:
            raise RowError("bad_database", f"{log.name} holds changes; close the database first")
        return path


def _schema(database: Path) -> str:
    try:
        return "\n".join(f"{text};" for (text,) in result_of(database, _DEFINITIONS))
    except (QueryError, sqlite3.Error) as error:
        raise RowError("bad_database", f"{database.name} cannot be read: {error}") from None


SCORER = Sql()
