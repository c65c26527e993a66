"""The checks that warn of suspect ground truths and of leaks, each with its count and next step."""

import dagster as dg

from verl_assets.manifest import statements
from verl_assets.manifest.model import Manifest
from verl_assets.recipe.model import Recipe
from verl_assets.schema.verdicts import Check

_LEAKS = Check("leaks", "No training row copies or rewords an evaluation row.", False)
_SUSPECTS = Check("suspects", "The model's replies put no ground truth in doubt.", False)


def checks(recipe: Recipe) -> list[Check]:
    return [_LEAKS, _SUSPECTS] if recipe.replies else [_LEAKS]


def results(recipe: Recipe, manifest: Manifest) -> list[dg.AssetCheckResult]:
    suspected = manifest.review.suspected if manifest.review else 0
    found = {
        _LEAKS.name: (statements.leak_count(manifest), statements.leaks_compared(manifest)),
        _SUSPECTS.name: (suspected, statements.suspects(manifest)),
    }
    return [_result(check, *found[check.name]) for check in checks(recipe)]


def _result(check: Check, count: int, statement: str) -> dg.AssetCheckResult:
    return dg.AssetCheckResult(
        check_name=check.name,
        passed=not count,
        severity=dg.AssetCheckSeverity.WARN,
        description=statement or check.description,
        metadata={"count": count},
    )
