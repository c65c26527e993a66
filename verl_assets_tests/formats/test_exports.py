"""Dialogues, media and further columns, from a recipe to its files."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from verl_assets_tests import clips
from verl_assets_tests.project import sums

SFT = {"reward": None, "sft": {}, "prompt": {"messages": "messages"}, "max_rejected": 1}
TOOLS = [{"name": "dim", "parameters": {"type": "object", "properties": {}}}]


def said(role, content, **more):
    return {"role": role, "content": content, **more}


def calling(name="dim", arguments='{"level": 3}'):
    call = {"id": "a", "function": {"name": name, "arguments": arguments}}
    asked = said("assistant", None, tool_calls=[call], reasoning_content="Hm.")
    return [
        said("user", "Dim."),
        asked,
        said("tool", "ok", tool_call_id="a"),
        said("assistant", "Done."),
    ]


def test_calls_are_kept_whole_and_faulty_ones_are_named(project):
    orphan = [message for message in calling() if "tool_calls" not in message]
    dialogues = [calling(), calling("lift"), calling(arguments="{level"), orphan]
    project.build([{"messages": each, "tools": TOOLS} for each in dialogues], **SFT)
    assert project.reasons() == {1: "undeclared_tool", 2: "bad_arguments", 3: "result_without_call"}
    asked = json.loads(project.rows()[0]["dialogue"])[1]
    assert (asked["reasoning_content"], asked["tool_calls"][0]["function"]["arguments"]) == (
        "Hm.",
        {"level": 3},
    )
    assert project.manifest()["verl"]["data.custom_cls.path"] == str(
        project.version() / "dataset.py"
    )
    assert project.checked(project.export() / "train.parquet") == project.findings() == {}


def test_plain_dialogues_have_no_more_columns(project):
    project.build([{"messages": [said("user", "Hi."), said("assistant", "Hello.")]}], **SFT)
    assert list(project.rows()[0]) == ["messages", "prompt", "response", "extra_info"]
    assert "data.custom_cls.path" not in project.manifest()["verl"]


def test_calls_serve_as_an_rl_prompts_history(project):
    project.build([{"messages": calling()[:3], "answer": "3"}], prompt={"messages": "messages"})
    assert len(json.loads(project.rows()[0]["dialogue"])) == 3
    assert project.manifest()["verl"]["data.custom_cls.name"] == "RLDataset"


@pytest.mark.parametrize("messages", ["messages", "{{ messages[:2] }}"])
def test_a_structs_padding_is_no_argument_and_a_written_null_is(project, messages):
    def built(source):
        project.build(source, **{**SFT, "prompt": {"messages": messages}})
        calls = [json.loads(row["dialogue"])[1]["tool_calls"][0] for row in project.rows()]
        return [call["function"]["arguments"] for call in calls]

    def rows(arguments):
        return [
            {"messages": calling(arguments=each), "tools": json.dumps(TOOLS)} for each in arguments
        ]

    apart, with_null = [{"level": 3}, {"room": "hall"}], [{"level": 3}, {"level": None}]
    pq.write_table(pa.Table.from_pylist(rows(apart)), "padded.parquet")
    assert built(project.root / "padded.parquet") == apart
    assert built(rows(with_null)) == with_null


def test_a_null_in_json_text_within_a_struct_is_kept(project):
    rows = [{"log": {"turns": json.dumps(calling(arguments={"level": None}))}}]
    pq.write_table(pa.Table.from_pylist(rows), source := project.root / "rows.parquet")
    project.build(source, **{**SFT, "prompt": {"messages": "{{ log.turns | fromjson }}"}})
    [call] = json.loads(project.rows()[0]["dialogue"])[1]["tool_calls"]
    assert call["function"]["arguments"] == {"level": None}


def test_pairs_of_whole_dialogues(project):
    sides = {
        side: [said("user", "A fruit?"), said("assistant", text)]
        for side, text in (("a", "Plum."), ("b", "Brick."))
    }
    project.build([sides], reward=None, prompt=None, preference={"chosen": "a", "rejected": "b"})
    assert list(project.rows()[0].values())[:3] == ["A fruit?", "Plum.", "Brick."]


def test_check_names_tools_that_a_struct_has_padded(project):
    tools = [[{"name": "a", "parameters": {key: 1}}] for key in "xy"]
    chat = [said("user", "Hi."), said("assistant", "Hello.")]
    pq.write_table(pa.table({"messages": [chat] * 2, "tools": tools}), "f.parquet")
    assert project.checked("f.parquet")["null_padded_tool"]["rows"] == [0, 1]


def test_videos_are_published_once_in_the_version(project):
    project.write("a.mp4", clips.video())
    project.write("same.mp4", clips.video())
    project.write("cut.mp4", clips.video()[:300])
    frames = [project.write(f"{color}.png", clips.picture(color)).name for color in ("red", "blue")]
    values = [
        "a.mp4",
        {"video": "same.mp4", "fps": 2},
        frames,
        "absent.mp4",
        "cut.mp4",
        ["a.mp4"] * 2,
    ]
    rows = [{**row, "clip": value} for row, value in zip(sums(6), values, strict=True)]
    project.build(rows, prompt="<video>{{ question }}", videos="clip", max_rejected=1)
    assert project.reasons() == {3: "missing_video", 4: "bad_video", 5: "media_mismatch"}
    first, second, third = (row["videos"][0] for row in project.rows())
    assert (first["video"], second["fps"]) == (second["video"], 2)
    paths = [first["video"], *third["frames"]]
    assert sorted(paths) == sorted(str(p) for p in project.version().iterdir() if len(p.stem) == 32)
    assert {p.rpartition("/")[2] for p in paths} <= project.manifest()["files"].keys()
    assert "<video controls" in (project.export() / "report.html").read_text()
    assert project.checked(project.export() / "train.parquet") == {}

    old = project.version()
    project.write("a.mp4", clips.video(shade=200))
    assert "1 reworded" in project.run("build", "mine")
    project.run("prune", "--keep", 1, "--yes")
    assert not old.exists()
    for clip in project.version().glob("*.mp4"):
        clip.write_bytes(b"no video")
    assert project.checked(project.export() / "train.parquet", status=1)["bad_video"]["rows"] == [
        0,
        1,
    ]


def test_audio_comes_as_bytes_or_samples_and_goes_into_a_mix(project):
    sounds = [
        {"bytes": clips.tone()},
        {"array": [0.0, 0.5] * 800, "sampling_rate": 16000},
        {"bytes": b"x"},
    ]
    kind = pa.struct(
        {"bytes": pa.binary(), "array": pa.list_(pa.float64()), "sampling_rate": pa.int64()}
    )
    pq.write_table(
        pa.Table.from_pylist(sums(3)).append_column("sound", pa.array(sounds, kind)), "s.parquet"
    )
    keys = {"prompt": "<audio>{{ question }}", "audios": "sound", "max_rejected": 1}
    project.build(project.root / "s.parquet", name="part", **keys)
    assert project.reasons("part") == {2: "bad_audio"}
    project.write("recipes/mine.yaml", "mix: {parts: [part, demo]}")
    project.run("build", "mine")
    [path] = project.rows()[0]["audios"]
    assert (project.version() / path.rpartition("/")[2]).read_bytes() == clips.tone()
    assert path.startswith(str(project.version()))


def test_images_that_verl_refuses(project):
    project.write("strip.png", clips.picture(size=(402, 2)))
    project.write("fine.png", clips.picture())
    rows = [{**row, "image": "fine.png"} for row in sums(3)]
    rows[0]["image"], rows[1]["question"] = "strip.png", "<|image_pad|> What?"
    project.build(rows, prompt="<image>{{ question }}", images="image", max_rejected=1)
    assert project.reasons() == {0: "bad_image", 1: "special_token"}
    [row] = project.rows()
    row["images"][0]["bytes"] = clips.picture(size=(2, 402))
    pq.write_table(pa.Table.from_pylist([row]), "f.parquet")
    assert "bad_image" in project.checked("f.parquet", status=1)


def test_columns_are_added_and_left_out(project):
    keys = {"reward": None, "sft": {"response": "answer"}}
    for size in (2, 3):
        project.build(sums(size), columns={"prompt": None, "n": "{{ answer | int }}"}, **keys)
    assert list(project.rows()[1]) == ["messages", "response", "extra_info", "n"]
    assert project.rows()[1]["n"] == 2


@pytest.mark.parametrize("columns", [{"prompt": None}, {"ability": "x"}])
def test_a_column_of_the_builds_is_not_replaced(project, columns):
    assert "columns: " in project.build(sums(1), columns=columns, status=2)
