"""A recipe's `transform`, as it runs in a worker process. That process imports little else."""

from dataclasses import dataclass
from typing import Any

from verl_assets.engine.watching import watching
from verl_assets.errors import RowError
from verl_assets.masking import redact
from verl_assets.reads import Reads
from verl_assets.records.table import Records, check_storable
from verl_assets.records.values import check_depth
from verl_assets.usercode import UserCode


@dataclass(frozen=True)
class Transformed:
    records: Records
    counts: list[int | RowError]
    """For each record that went in, how many came of it, or why none did."""
    reads: Reads


def transform(code: UserCode, records: Records) -> Transformed:
    made: list[dict[str, Any]] = []
    counts: list[int | RowError] = []
    inputs, text = records.to_dicts(), "\n".join(dict(code.sources).values())
    with watching(code) as reads:
        function = code.load()
        for record in inputs:
            try:
                made += (results := _apply(function, code.name, record))
                counts.append(len(results))
            except RowError as error:
                counts.append(RowError(error.reason, redact(error.detail, text)))
    return Transformed(Records.from_dicts(made), counts, reads)


def _apply(function: Any, name: str, record: dict[str, Any]) -> list[dict[str, Any]]:
    try:
        result = function(record)
        single = result is None or isinstance(result, dict | str)
        records = [r for r in ([result] if single else result) if r is not None]
    except (Exception, SystemExit) as error:
        raise RowError("transform_error", f"{name} raised {error!r}") from error
    if not records:
        raise RowError("filtered", f"{name} returned nothing")
    for made in records:
        check_storable(made)
        check_depth(made)
    return records
