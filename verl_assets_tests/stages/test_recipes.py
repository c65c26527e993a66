"""The features of a recipe, through whole builds."""

import base64

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from verl_assets_tests.places import FIXTURES
from verl_assets_tests.project import sums

EXACT = {"scorer": "exact"}
VERLS = {"implementation": "verl"}
RED = (FIXTURES / "images/red.png").read_bytes()
BLUE = (FIXTURES / "images/blue.png").read_bytes()


def test_a_whole_row_and_its_types(project):
    info = {"level": "{{ level }}", "n": "{{ answer | int }}", "tags": ["a", "{{ verl.split }}"]}
    prompt = [{"role": "system", "content": "Be brief."}, "{{ question }} Go."]
    rows = [*sums(1, 2), {**sums(1)[0], "level": 3}]
    project.build(rows, prompt=prompt, extra_info=info, reward=VERLS)
    assert project.rows()[0] == {
        "data_source": "openai/gsm8k",
        "prompt": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": "What is 2 plus 2? Go."},
        ],
        "ability": "math",
        "reward_model": {"style": "rule", "ground_truth": "4"},
        "extra_info": {"split": "train", "index": 0, "level": None, "n": 4, "tags": ["a", "train"]},
    }
    assert project.rows()[1]["extra_info"]["level"] == "3"
    assert "large_" not in str(pq.read_schema(project.export() / "train.parquet"))


def test_a_data_source_that_verl_would_not_route_ships_a_reward(project):
    project.build(sums(2), data_source="my/sums", reward=VERLS)
    assert "openai/gsm8k" in (project.export() / "reward.py").read_text()
    project.build(sums(2), reward=EXACT)
    assert project.rows()[0]["data_source"] == "mine"


def test_a_blank_question_is_not_hidden_by_the_templates_words(project):
    rows = [{"question": " ", "answer": 1}, {"answer": 1}, *sums(1)]
    project.build(rows, prompt="Solve: {{ question }}", max_rejected=1)
    assert project.reasons() == {0: "empty_prompt", 1: "missing_field"}


def test_a_prompt_from_a_messages_field(project):
    chats = [
        [
            {"from": "human", "value": "Hi"},
            {"from": "gpt", "value": "Yes?"},
            {"role": "User", "content": 5},
        ],
        '[{"role": "user", "content": [{"type": "text", "text": "Parts"}]}]',
        [{"role": "narrator", "content": "x"}],
        [],
        "plain text",
        [{"role": "assistant", "content": "x", "tool_calls": [{"id": 1}]}],
    ]
    prompt = [{"role": "system", "content": "Be brief."}, {"messages": "chat"}]
    project.build([{"chat": chat, "answer": 1} for chat in chats], prompt=prompt, max_rejected=1)
    assert [m["role"] for m in project.rows()[0]["prompt"]] == [
        "system",
        "user",
        "assistant",
        "user",
    ]
    assert project.prompts() == ["5", "Parts"]
    assert list(project.reasons().values()) == [
        "bad_role",
        "no_user_message",
        *["bad_messages"] * 2,
    ]


def test_image_cases(project):
    project.build(FIXTURES / "images", images="files", reward=EXACT, max_rejected=0.8)
    assert [row["images"] for row in project.rows()] == [[{"bytes": RED, "path": None}]]
    assert project.reasons() == dict.fromkeys([1, 2, 3, 4], "media_mismatch")


def test_images_come_as_paths_bytes_or_base64_and_are_part_of_the_version(project):
    encoded = base64.b64encode(RED).decode()
    project.write("a.png", RED)
    project.write("cut.png", RED[:50])
    forms = [
        "a.png",
        encoded,
        f"data:image/png;base64,{encoded}",
        {"bytes": encoded},
        "gone.png",
        "cut.png",
    ]
    rows = [{"question": "<image>?", "answer": 1, "picture": form} for form in forms]
    project.build(rows, images="picture", max_rejected=1)
    assert [row["images"][0]["bytes"] for row in project.rows()] == [RED] * 4
    assert project.reasons() == {4: "missing_image", 5: "bad_image"}
    project.write("a.png", BLUE)
    project.run("build", "mine")
    assert project.rows()[0]["images"][0]["bytes"] == BLUE


def test_tool_cases(project):
    project.build(FIXTURES / "tools.jsonl", tools="tools", reward=EXACT)
    assert [row["extra_info"]["tools_kwargs"] for row in project.rows()] == [
        {"adder": {"create_kwargs": {"digits": 2}}, "finder": {"create_kwargs": {"room": None}}},
        {
            "adder": {"create_kwargs": {"digits": None}},
            "finder": {"create_kwargs": {"room": "library"}},
        },
    ]


def test_tool_settings_whose_types_disagree_are_named(project):
    rows = [{**sums(1)[0], "tools": {"t": {"create_kwargs": {"k": k}}}} for k in (1, "one")]
    assert "tools.t.create_kwargs.k is int" in project.build(rows, tools="tools", status=1)


def test_sft_gives_a_row_for_each_response_and_still_adds_up(project):
    rows = [{"question": "Q", "a": "one", "b": "two"}, {"question": "R", "a": "one", "b": ""}]
    project.build(rows, reward=None, sft={"response": ["a", "b"]}, max_rejected=0.5)
    assert [(r["prompt"], r["response"]) for r in project.rows()] == [("Q", "one"), ("Q", "two")]
    assert project.rows()[1]["messages"][-1] == {"role": "assistant", "content": "two"}
    train = project.manifest()["splits"]["train"]
    assert [train[key] for key in ("rows_in", "rows_added", "rows_out", "rejected")] == [2, 1, 2, 1]


def test_sft_from_whole_conversations_with_hub_images(project):
    chat = [{"role": "user", "content": "<image>?"}, {"role": "assistant", "content": "Red"}]
    rows = [
        {"chat": messages, "image": {"bytes": RED, "path": "x"}} for messages in (chat, chat[:1])
    ]
    pq.write_table(pa.Table.from_pylist(rows), "chats.parquet")
    keys = {"reward": None, "sft": {}, "prompt": {"messages": "chat"}, "images": "image"}
    project.build(project.root / "chats.parquet", max_rejected=0.5, **keys)
    assert [(r["messages"], r["images"][0]["bytes"]) for r in project.rows()] == [(chat, RED)]
    assert project.reasons() == {1: "no_response"}


def test_preference_pairs(project):
    rows = [{"question": "Q", "good": good, "bad": "b"} for good in ("a", "b", " ")]
    project.build(
        rows, reward=None, preference={"chosen": "good", "rejected": "bad"}, max_rejected=1
    )
    assert [(r["prompt"], r["chosen"], r["rejected"]) for r in project.rows()] == [("Q", "a", "b")]
    assert project.reasons() == {1: "equal_pair", 2: "empty_chosen"}


TRANSFORM = """from wording import ask

def change(record):
    if record["answer"] == "0":
        return None
    if record["answer"] == "2":
        raise KeyError("boom")
    return [{**record, "asked": ask(n)} for n in range(int(record["answer"]) // 2 - 1)]
"""


def test_a_transform_filters_fails_and_multiplies_rows_and_is_part_of_the_version(project):
    project.write("recipes/edit.py", TRANSFORM)
    project.write("recipes/wording.py", "ask = 'Try {}'.format")
    keys = {"prompt": "{{ asked }}", "curate": {"duplicates": "report"}, "max_rejected": 0.5}
    project.build(sums(4), transform="edit.py:change", **keys)
    assert (project.indexes(), project.prompts()) == ([2, 3, 3], ["Try 0", "Try 0", "Try 1"])
    assert project.reasons() == {0: "filtered", 1: "transform_error"}
    assert project.manifest()["splits"]["train"]["rows_added"] == 1
    project.write("recipes/wording.py", "ask = 'Go {}'.format")
    project.run("build", "mine")
    assert project.prompts()[0] == "Go 0"


@pytest.mark.parametrize(
    "keys",
    [
        {"curate": {"duplicates": "drop", "leaks": "drop"}, "tools": "tools", "reward": EXACT},
        {"reward": None, "sft": {"response": "answer"}, "prompt": ["A", "{{ question | trim }}"]},
    ],
)
def test_the_size_of_parts_changes_no_row(project, monkeypatch, keys):
    rows = sums(30) + sums(3)
    rows[4:13] = [{"answer": 1}] * 9  # whole parts with no row left
    rows[20]["tools"] = {"t": {"create_kwargs": {"k": 1}}}
    keys = {"source": {"test_size": 5}, "max_rejected": 1, **keys}
    project.build(rows, **keys)
    whole = project.rows(), project.rows(split="test"), project.listed()
    monkeypatch.setattr("verl_assets.sources.readers.base.BATCH_ROWS", 4)
    monkeypatch.setattr("verl_assets.sources.reading._SHARED_ROWS", 1)
    monkeypatch.setenv("VERL_ASSETS_WORK", "other")
    project.export().rename("old")
    project.run("build", "mine")
    assert pq.read_metadata(project.export() / "train.parquet").num_row_groups > 3
    assert (project.rows(), project.rows(split="test"), project.listed()) == whole


def test_hellaswags_markers_and_unlabelled_rows(project):
    row = {
        "activity_label": "Home",
        "ctx_a": "[header] How to sit [title] Find a chair.",
        "ctx_b": "",
    }
    rows = [{**row, "endings": ["[step] Sit.", "Run."], "label": label} for label in ("0", "")]
    project.run("build", "hellaswag", "--source", project.write("rows.jsonl", rows))
    assert project.prompts("hellaswag") == ["Home: How to sit. Find a chair."]
    assert project.rows("hellaswag")[0]["reward_model"]["choices"] == [" Sit.", "Run."]
    assert (project.truths("hellaswag"), project.reasons("hellaswag")) == ([0], {1: "filtered"})


@pytest.mark.parametrize("name", ["messages", "chosen", "response"])
def test_a_column_with_the_name_of_another_kind_s_is_only_carried_along(project, name):
    rows = [{**row, "question": row["question"] + " Think." * 400} for row in sums(3)]
    project.build(rows, name="plain")
    project.build(rows, columns={name: "{{ answer }}"})
    assert [row[name] for row in project.rows()] == ["0", "2", "4"]
    lengths = [project.manifest(n)["verl"]["data.max_prompt_length"] for n in ("plain", "mine")]
    assert lengths[0] == lengths[1]
    assert "What is 1 plus 1?" in project.run("show", "mine", "train:1")
    assert not project.checked(project.export() / "train.parquet").keys() - {"unknown_data_source"}


def test_a_prompt_that_prints_the_answer_gets_a_warning(project):
    assert "paid for copying" not in project.build(sums(3))
    assert "paid for copying" in project.build(sums(3), prompt="{{ question }} ({{ answer }})")
