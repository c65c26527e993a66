"""Dialogues, video and audio through verl's datasets, with the printed settings."""

import json
from pathlib import Path

import pytest

from verl_assets.trainer.overrides import hydra_overrides
from verl_assets_tests import clips
from verl_assets_tests.conformance.steps import sft_step
from verl_assets_tests.places import DATASETS
from verl_assets_tests.project import read_jsonl, sums

ROLES = {"human": "user", "gpt": "assistant", "observation": "tool"}


def settings(project):
    return hydra_overrides(project.manifest()["verl"])


def from_sharegpt(row):
    def message(turn):
        if turn["from"] != "function_call":
            return {"role": ROLES[turn["from"]], "content": turn["value"]}
        call = {"type": "function", "function": json.loads(turn["value"])}
        return {"role": "assistant", "content": "", "tool_calls": [call]}

    tools = [{"type": "function", "function": tool} for tool in json.loads(row["tools"])]
    return {"conversation": list(map(message, row["conversations"])), "tools": tools or None}


def from_openai(row):
    for message in row["messages"]:
        message["content"] = message["content"] or ""
        for function in (call["function"] for call in message.get("tool_calls", ())):
            if isinstance(function["arguments"], str):
                function["arguments"] = json.loads(function["arguments"])
    return {"conversation": row["messages"], "tools": row.get("tools") or None}


@pytest.mark.parametrize("template", ["qwen2_5", "qwen3"])
@pytest.mark.parametrize(
    ("source", "field", "reference"),
    [
        ("data/glaive_tools", "conversations", from_sharegpt),
        ("cases/layouts/tool_calls.jsonl", "messages", from_openai),
    ],
)
def test_tokens_are_those_of_the_sources_dialogue(
    verl, project, data, template, source, field, reference
):
    path = DATASETS / source
    project.build(path, reward=None, sft={}, prompt={"messages": field}, max_rejected=0)
    records = json.loads((path / "train.json").read_text()) if path.is_dir() else read_jsonl(path)
    references = list(map(reference, records))
    rows = verl("trainer_dialogues.sft_rows", settings(project), template, references)
    for row, wanted in zip(rows, references, strict=True):
        assert row["equal"]
        turns = row["text"].split("<|im_start|>")
        assert row["learned"] == [
            t.removeprefix("assistant\n") for t in turns if t.startswith("assistant\n")
        ]
        assert len(row["learned"]) == sum(m["role"] == "assistant" for m in wanted["conversation"])


def test_an_export_with_tools_takes_a_real_optimiser_step(verl, project, data):
    project.build(
        data / "glaive_tools",
        reward=None,
        sft={},
        prompt={"messages": "conversations"},
        source={"limit": 2},
    )
    verl("trainer_launch.save_tiny_model", project.root / "tiny", "qwen2_5")
    metrics = sft_step(project, "mine", "--model", "tiny")
    assert min(metrics["train/loss"], metrics["train/grad_norm"], metrics["val/loss"]) > 0


def test_video_and_audio_load_also_from_a_copy_elsewhere(verl, project):
    project.write("a.mp4", clips.video(shade=200))
    project.write("a.wav", clips.tone())
    frames = [project.write(f"{n}.png", clips.picture((0, 0, 255))).name for n in range(2)]
    rows = [
        {**row, "clip": clip}
        for row, clip in zip(sums(2), [{"video": "a.mp4", "nframes": 4}, frames], strict=True)
    ]
    project.build(rows, prompt="<video>{{ question }}", videos="clip")
    old, new = str(project.export()), str(project.root / "moved")
    moved = [setting.replace(old, new) for setting in settings(project)]
    project.export().rename(new)
    film, stills = (
        row["frames"][0] for row in verl("trainer_dialogues.rl_rows", moved, "qwen2_5_vl")
    )
    assert (len(film), film[0][0] < film[-1][0], round(film[0][1], -1)) == (4, True, 200)
    assert stills == [[0, 0, 255]] * 2

    project.build(sums(1), prompt="<audio>{{ question }}", audios="{{ 'a.wav' }}")
    [row] = verl("trainer_dialogues.rl_rows", settings(project), "qwen2_5_vl")
    assert Path(row["audios"][0]).read_bytes() == clips.tone()


def test_an_export_without_prompt_trains_in_trl(verl, project):
    project.write("recipes/mine.yaml", "extends: multiturn\ncolumns: {prompt: null}")
    project.run("build", "mine")
    assert verl("trainer_dialogues.trl_step", project.export() / "train.parquet") > 0
