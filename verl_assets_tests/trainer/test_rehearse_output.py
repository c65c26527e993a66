"""What `rehearse` prints, without a trainer."""

from verl_assets.cli.rehearse import show_rehearsal
from verl_assets.rehearsal.run import Rehearsal
from verl_assets.trainer.command import Command


def test_the_command_comes_with_its_notes_and_warnings(capsys):
    show_rehearsal(Rehearsal([], Command(["python"], [], {}, ["A trial."], ["Install it."])))
    assert capsys.readouterr().err.splitlines() == ["# A trial.", "# Warning: Install it."]
