"""`new`: a short, commented recipe from a look at the data."""

import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
from pydantic import ValidationError

from verl_assets.checks.statements import MANY_RIGHT_OUTPUTS
from verl_assets.cli.preview import show_preview
from verl_assets.cli.terminal import say, table
from verl_assets.drafting import draft as drafts
from verl_assets.drafting.ambiguity import keep_training_rows
from verl_assets.drafting.classes import numbered_classes
from verl_assets.drafting.draft import Draft, UnsureError, Wanted
from verl_assets.drafting.fields import Field, Fields, text_of
from verl_assets.drafting.layouts import draft_of
from verl_assets.drafting.sample import lacks_header, nested_questions, sample_of
from verl_assets.errors import DataError, RecipeError, UserError, nearest
from verl_assets.manifest.splits import training_split
from verl_assets.recipe.fields import checked_name
from verl_assets.recipe.loading import RecipeBook
from verl_assets.recipe.source import Source
from verl_assets.records.values import shorten, to_text
from verl_assets.settings import Settings, absolute, is_url
from verl_assets.sources.downloads import Downloads
from verl_assets.sources.origin import origin_of
from verl_assets.sources.readers import is_data_file
from verl_assets.sources.snapshot import Snapshot
from verl_assets.stages.build import Build

_SHOWN_FIELDS = 40
_OTHER_SPLITS_ROWS = 200
_TEST_SIZE = "  # test_size: 0.1  # holds out a share for validation\n"
_CHECKER = "  # checker: check.py:is_right  # for problems with several right outputs\n"
_SKELETON = '''\
def compute_score(data_source, solution_str, ground_truth, extra_info=None):
    """1.0 for a right reply, and 0.0 for a wrong one.

    `solution_str` is the model's reply, and `ground_truth` is the recipe's `reward.answer`.
    """
    raise NotImplementedError("compute_score has yet to be written")
'''


def start_recipe(
    name: str, origin: str, settings: Settings, options: dict[str, Any], **flags: Any
) -> None:
    file = settings.recipes / f"{checked_name(name)}.yaml"
    if (taken := RecipeBook(settings.recipes).files().get(name)) and taken.parent == file.parent:
        raise RecipeError(f"{taken} exists, and is never overwritten. Choose another name.")
    keys: dict[str, Any] = {"hub": origin} if _is_hub_id(origin) else {"path": absolute(origin)}
    keys |= options
    snapshot = origin_of(_source(keys), Downloads(settings.work / name / "downloads")).snapshot()
    fields = _sampled(keys, snapshot)
    if not fields.every:
        raise DataError(f"{origin} has no record that can be read.")
    is_local = "path" in keys and not is_url(origin)
    given = Path(origin).expanduser()
    folder = flags.pop("databases") or (is_local and (given if given.is_dir() else given.parent))
    fields = _with_classes(fields, flags.pop("classes"), flags["answers"])
    wanted = _wanted(fields, file=file, databases=Path(folder) if folder else None, **flags)
    try:
        draft = draft_of(fields.without(*wanted.left_out), wanted)
    except UnsureError as error:
        raise _asking(error, fields) from None
    except jinja2.TemplateSyntaxError as error:
        raise RecipeError(f"--prompt is not a valid template: {error.message}") from None

    if len(snapshot.splits) == 1:
        keep_training_rows(draft, fields)
    lines = [*draft.explained(fields.size), *_choose_rows(keys, draft, snapshot)]
    lines.append(
        f"left out: {', '.join(f.name for f in draft.left_out(fields.every)) or 'nothing'}"
    )
    if is_local:
        keys["path"] = wanted.spelled(given)
    if wanted.reward == "function":
        _create(file.with_name(wanted.reward_file), _SKELETON)
    _create(file, drafts.comments(lines) + _with_hints({"source": keys, **draft.keys}, snapshot))
    say("These are guesses, so check them:")
    say("".join(f"  {drafts.one_line(line)}\n" for line in lines))
    if wanted.reward == "function":
        say(f"Wrote {file}. Write the function in {wanted.reward_file} beside it, and then build.")
    else:
        say(f"Wrote {file}. {_previewed(file, settings, fields)}")


def _with_hints(recipe: dict[str, Any], snapshot: Snapshot) -> str:
    """The recipe as YAML. A key that the user may want is a comment in its own section."""
    hints = {
        "source": _TEST_SIZE if list(snapshot.splits) == ["train"] else "",
        "reward": _CHECKER if recipe.get("reward", {}).get("scorer") == "code" else "",
    }
    sections = re.split(r"(?m)^(?=\w)", drafts.to_yaml(recipe))
    return "".join(section + hints.get(section.partition(":")[0], "") for section in sections)


def _sampled(keys: dict[str, Any], snapshot: Snapshot) -> Fields:
    """Adds `header_row` and `unnest` to the source's keys, where its files need them."""
    files = snapshot.splits[training_split(snapshot.splits) or next(iter(snapshot.splits))]
    if lacks_header(files[0], _source(keys)):
        keys["header_row"] = 0
    fields = sample_of(files, _source(keys))
    if unnest := nested_questions(fields):
        keys["unnest"] = unnest
        return sample_of(files, _source(keys))
    return fields


def _previewed(file: Path, settings: Settings, fields: Fields) -> str:
    """Shows the first rows, and gives the next step. A recipe that does not work is removed."""
    try:
        show_preview(Build.load(file, settings), 2)
    except UserError as error:
        if MANY_RIGHT_OUTPUTS in str(error):
            return "These problems have several right outputs, so give it a `reward.checker`."
        file.unlink()
        doubt = f"That guess does not work. {str(error).rstrip('.')}."
        raise _asking(UnsureError(doubt), fields) from None
    return f"Next: verl-assets build {file.stem}"


def _source(keys: dict[str, Any]) -> Source:
    try:
        return Source.model_validate(keys)
    except ValidationError as error:
        raise RecipeError(
            f"These options do not suit the source: {error.errors()[0]['msg']}"
        ) from None


def _field(fields: Fields, flag: str, name: str) -> Field:
    if found := fields.at(name):
        return found
    known = nearest(name, [each.name for each in fields.every])
    raise RecipeError(f"{flag}: the source has no field '{name}'. {known}")


def _with_classes(fields: Fields, classes: str | None, answers: Sequence[str]) -> Fields:
    if not classes:
        return fields
    label = _field(fields, "--classes", answers[0] if answers else "label")
    named = numbered_classes(label, [name.strip() for name in classes.split(",")])
    if len(named.filled) < len(label.filled) - sum(text_of(v) == "-1" for v in label.filled):
        raise RecipeError(f"--classes must name every number in `{label.name}`, starting with 0.")
    return Fields([named if field is label else field for field in fields.every], fields.size)


def _wanted(
    fields: Fields, answers: Sequence[str], left_out: Sequence[str], **flags: Any
) -> Wanted:
    if len(answers) > 1 and (len(answers) > 2 or flags["kind"] not in (None, "preference")):
        raise RecipeError("Give --answer once; or for a pair twice, the better reply first.")
    if flags["reward"] and flags["kind"] not in (None, "rl"):
        raise RecipeError("--reward goes with --kind rl.")
    return Wanted(
        answers=tuple(_field(fields, "--answer", name) for name in answers),
        left_out=tuple(_field(fields, "--leave-out", name) for name in left_out),
        **flags,
    )


def _choose_rows(keys: dict[str, Any], draft: Draft, snapshot: Snapshot) -> list[str]:
    """Adds `where` and `splits`. A test split is often published without its answers."""
    source, lacking = _source(keys), {}
    for split, files in snapshot.splits.items() if len(snapshot.splits) > 1 else ():
        own = sample_of(files, source, _OTHER_SPLITS_ROWS)
        for wanted in draft.required:
            found = own.at(wanted.name)
            if not found or all(value in (-1, "-1") for value in found.filled):
                lacking[split] = wanted.name
    if lacking:
        keys["splits"] = [split for split in snapshot.splits if split not in lacking]
    if draft.filters:
        many = len(draft.filters) > 1
        keys["where"] = " and ".join(f"({each})" if many else each for each in draft.filters)
    return [f"split left out: {split}, which has no {name}" for split, name in lacking.items()]


def _asking(error: UnsureError, fields: Fields) -> RecipeError:
    rows: list[Sequence[object]] = [("field", "for example")]
    for field in fields.every[:_SHOWN_FIELDS]:
        example = to_text(shorten(field.filled[0], 70)) if field.filled else ""
        rows.append((drafts.one_line(field.name), drafts.one_line(example)[:70]))
    table(rows, "  ")
    return RecipeError(
        " ".join(error.args)
        + "\nNo recipe was written. Say what the fields above are, with --kind rl|sft|preference, "
        "--prompt '{{ FIELD }}' and --answer FIELD."
    )


def _is_hub_id(origin: str) -> bool:
    local = os.path.exists(origin) or os.path.isdir(origin.partition("/")[0])
    looks_like_file = is_data_file(origin) or glob.has_magic(origin)
    return bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", origin)) and not (local or looks_like_file)


def _create(file: Path, text: str) -> None:
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("x", encoding="utf-8") as stream:
            stream.write(text)
    except OSError as error:
        raise DataError(f"Cannot write {file}: {error.strerror}.") from error
