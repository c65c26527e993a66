"""What `rehearse` prints, without a trainer."""

from types import SimpleNamespace

from verl_assets.cli.rehearse import show_rehearsal
from verl_assets.rehearsal.run import Rehearsal, RehearsalRequest, rehearse
from verl_assets.settings import Settings
from verl_assets.trainer.command import Command
from verl_assets.trainer.interpreter import Interpreter
from verl_assets_tests.project import sums
from verl_assets_tests.trainer.models import model
from verl_assets_tests.trainer.test_launch import TOOL


def test_the_command_comes_with_its_notes_and_warnings(capsys):
    show_rehearsal(Rehearsal([], Command(["python"], [], {}, ["A trial."], ["Install it."])))
    assert capsys.readouterr().err.splitlines() == ["# A trial.", "# Warning: Install it."]


def test_a_warning_that_is_also_a_finding_is_shown_once(project, capsys):
    project.write("recipes/t.py", TOOL)
    project.build(sums(8), reward={"scorer": "exact"}, toolbox="t.py:double")
    call = {"side": "train", "position": 0, "step": "done", "reply": "tool", "tool": "double"}
    call |= {"turns": [""], "shown": ["", ""], "tokens": 2, "prompt_tokens": 1, "scored": False}
    limits = {"prompt": 9, "response": 9, "per_gpu": None}
    seen = {"step": "validation", "finished": True, "status": 0, "tokens": {}, "limits": limits}
    trainer = SimpleNamespace(
        interpreter=Interpreter(has_unusable_trl=True),
        verl_version="0.9.1",
        observe=lambda *_: {**seen, "rollouts": [call]},
    )
    overrides = ["data.truncation=left", "actor_rollout_ref.rollout.n=1"]
    request = RehearsalRequest(str(model(project)), overrides, gpus=1)
    capsys.readouterr()
    show_rehearsal(rehearse(["mine"], request, trainer, Settings()))
    output = "".join(capsys.readouterr())
    said = "and ignores it", "pip uninstall trl", "the prompt's own words", "GRPO has no group"
    assert [output.count(words) for words in said] == [1, 1, 1, 1]
