"""`curate.pass_rate`: keeping the rows that a model sometimes solves."""

from dataclasses import dataclass
from typing import Any, Self

import pyarrow as pa

from verl_assets.curation.base import Filter, Judged
from verl_assets.engine.local import Engine
from verl_assets.errors import RowError
from verl_assets.recipe.curate import PassRate
from verl_assets.records.batch import Batch, Problems
from verl_assets.records.values import is_null, to_text
from verl_assets.stages.assembly import PASS_RATE
from verl_assets.stages.build import Build
from verl_assets.stages.dataset import Dataset
from verl_assets.templates.template import field_or_template

_UNRATED = "{count:,} rows have no pass rate, and were kept."


@dataclass(frozen=True)
class PassRates(Filter):
    reasons = ("pass_rate",)

    options: PassRate

    @classmethod
    def prepare(cls, rows: Dataset, build: Build, engine: Engine) -> Self:
        assert build.recipe.curate.pass_rate
        return cls(build.recipe.curate.pass_rate)

    def apply(self, batch: Batch) -> Judged:
        if batch.split not in self.options.splits:
            return Judged()
        problems = Problems()
        if self.options.field:
            values = field_or_template(self.options.field).evaluate(batch, problems)
        else:
            values = batch.columns[PASS_RATE].to_pylist()
        rates = problems.each(_rate, values)
        unrated = rates.count(None) - len(problems)
        for at, rate in enumerate(rates):
            if rate is not None and not self.options.keeps(rate):
                problems[at] = RowError("pass_rate", f"its pass rate is {rate:.4g}")
        columns = {PASS_RATE: pa.array(rates, pa.float64())}
        return Judged(drop=problems, notes={_UNRATED: unrated}, columns=columns)


def _rate(value: Any) -> float | None:
    text = "" if is_null(value) else to_text(value).strip()
    try:
        rate = float(text[:-1]) / 100 if text.endswith("%") else float(text or "nan")
    except ValueError:
        rate = -1
    if rate < 0 or rate > 1:
        raise RowError("bad_pass_rate", f"{text[:40]!r} is not a share from 0 to 1")
    return rate if text and rate == rate else None
