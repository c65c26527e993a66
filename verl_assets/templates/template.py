"""A template over a batch: a column operation if it only substitutes fields, else row by row."""

import functools
from collections.abc import Callable
from typing import Any

import jinja2
import pyarrow as pa
import pyarrow.compute as pc
from jinja2 import meta, nodes

from verl_assets.errors import RowError
from verl_assets.records.batch import Batch, Problems
from verl_assets.records.table import Records, match_name
from verl_assets.records.values import FieldPath
from verl_assets.templates.sandbox import FUNCTIONS, SANDBOX, plain
from verl_assets.templates.syntax import analyse, item_filter, optional_names
from verl_assets.templates.variables import OF_VERL, RECORD, VERL


class Template:
    def __init__(self, text: str) -> None:
        tree = SANDBOX.parse(text)
        self.text = text
        self._names = meta.find_undeclared_variables(tree)
        self._compiled = SANDBOX.from_string(text)
        self._pieces, self._expression, paths = analyse(tree)
        self._paths = [path for path in paths if path[0] in self._names]
        self.literals = [node.data for node in tree.find_all(nodes.TemplateData)]
        self.fields = [
            _in_record(path) for path in self._paths if path[0] not in (VERL, *FUNCTIONS)
        ]
        optional = optional_names(tree)
        self.required = [str(path[0]) for path in self.fields if path and path[0] not in optional]

    @property
    def lone_field(self) -> FieldPath | None:
        """The field, if the template is that field and nothing else."""
        if self._pieces and len(self._pieces) == 1 and self.fields:
            return self.fields[0]
        return None

    @property
    def only_substitutes(self) -> bool:
        return self._pieces is not None

    def reads_verl(self, name: str) -> bool:
        """Whether it may use `verl.<name>`."""
        return any(path[0] == VERL and path[1:2] in ((), (name,)) for path in self._paths)

    def names_verl(self, name: str) -> bool:
        return any(path[:2] == (VERL, name) for path in self._paths)

    @property
    def last_filter(self) -> str | None:
        return self._expression.name if isinstance(self._expression, nodes.Filter) else None

    @property
    def item_filter(self) -> str | None:
        return item_filter(self._expression)

    def render(self, batch: Batch, problems: Problems) -> pa.Array:
        if self._pieces is None:
            return self.render_rows(batch, problems)
        columns = []
        for piece in self._pieces:
            if isinstance(piece, str):
                columns.append(pa.scalar(piece))
            else:
                columns.append(column := _texts(batch, piece))
                problems.flag(column.is_null(), missing(_in_record(piece)))
        if not self._paths:
            return pa.repeat("".join(map(str, self._pieces)), len(batch))
        return columns[0] if len(columns) == 1 else pc.binary_join_element_wise(*columns, "")

    def render_rows(self, batch: Batch, problems: Problems) -> pa.Array:
        return pa.array(self._each(self._compiled.render, batch, problems), pa.string())

    def evaluate(self, batch: Batch, problems: Problems) -> list[Any]:
        """A lone expression's own value, such as a list, with None for null; else the text."""
        if self.lone_field:
            return batch.records.values(self.lone_field)
        if self._expression is None:
            return self.render(batch, problems).to_pylist()
        return self._each(lambda context: plain(self._evaluator(context)), batch, problems)

    @functools.cached_property
    def _evaluator(self) -> Callable[..., Any]:
        source = self.text.strip()[2:-2].removeprefix("-").removesuffix("-")
        return SANDBOX.compile_expression(source, undefined_to_none=False)

    def _each(self, run: Callable[..., Any], batch: Batch, problems: Problems) -> list[Any]:
        columns = {name: self._variable(name, batch) for name in self._names}

        def one(position: int) -> Any:
            context = {n: c[position] for n, c in columns.items() if c[position] is not None}
            try:
                return run(context)
            except jinja2.UndefinedError as error:
                raise RowError("missing_field", f"{error} in {self.text[:80]!r}") from error
            except Exception as error:
                raise RowError("template_error", f"{_said(error)} in {self.text[:80]!r}") from error

        return problems.each(one, range(len(batch)))

    def _variable(self, name: str, batch: Batch) -> list[Any]:
        if name == VERL:
            return _verl(batch).to_dicts()
        if name == RECORD:
            return self._whole_records(batch)
        if name in FUNCTIONS and not match_name(name, batch.records.names):
            return [FUNCTIONS[name]] * len(batch)
        return batch.records.values((name,))

    def _whole_records(self, batch: Batch) -> list[dict[str, Any]]:
        paths = [path for path in self._paths if path[0] == RECORD]
        if (RECORD,) in paths:
            return batch.records.to_dicts()
        columns = {str(path[1]): batch.records.values(path[1:2]) for path in paths}
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _said(error: Exception) -> str:
    """The message of a ValueError is a sentence. That of a KeyError needs its class."""
    return str(error) if type(error) is ValueError else repr(error)


def _in_record(path: FieldPath) -> FieldPath:
    return path[1:] if path[0] == RECORD else path


def _verl(batch: Batch) -> Records:
    """What the build knows of each row, which templates read as `verl.index` and the like."""
    known = {k: c for k, c in batch.columns.items() if k in OF_VERL}
    split = pa.repeat(batch.split, len(batch))
    return Records(pa.table({**known, "split": split, "index": batch.rows}), len(batch))


def _texts(batch: Batch, path: FieldPath) -> pa.Array:
    if path[0] == VERL:
        return _verl(batch).texts(path[1:])
    return batch.records.texts(_in_record(path))


def missing(path: FieldPath) -> RowError:
    return RowError("missing_field", f"'{'.'.join(map(str, path))}' is null or missing")


@functools.cache
def template(text: str) -> Template:
    """Raises jinja2.TemplateSyntaxError."""
    return Template(text)


def field_or_template(text: str) -> Template:
    """For keys that name a field, such as `answer: result.text`, but also take a template."""
    if "{{" in text or "{%" in text:
        return template(text)
    keys = [int(key) if key.isdigit() and i else key for i, key in enumerate(text.split("."))]
    return template("{{ record" + "".join(f"[{key!r}]" for key in keys) + " }}")


def condition(text: str) -> Template:
    """For `where`, which takes an expression with or without its braces."""
    return template(text.strip() if "{{" in text else "{{ " + text + " }}")
