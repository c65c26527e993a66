import json

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from verl_assets.compare.tokens import Tokens, normalised, spelled_out
from verl_assets_tests.places import FIXTURES
from verl_assets_tests.project import sums

EXACT = {"scorer": "exact"}
LONG = "a farmer walks along the river and counts each of the ducks that swim by before lunch"


def asked(*questions):
    return [{"question": question, "answer": "1"} for question in questions]


def test_duplicate_cases(project):
    project.build(FIXTURES / "duplicates.jsonl", curate={"duplicates": "drop"})
    assert project.indexes() == [0]
    matched = {entry["row"]: entry["matched"]["row"] for entry in project.listed()}
    assert matched == {1: 7, 2: 0, 3: 7, 4: 0, 5: 7, 6: 0, 7: 1}
    dropped = project.reasons()
    assert list(dropped.values()) == [
        *["conflicting_answers", "duplicate"] * 3,
        "conflicting_answers",
    ]
    project.build(FIXTURES / "duplicates.jsonl", curate={"duplicates": "report"})
    assert (len(project.rows()), project.reasons(file="flagged.jsonl")) == (8, dropped)


def test_the_same_text_with_another_image_is_no_duplicate_and_no_leak(project):
    def rows(*names):
        return [
            {**asked("<image> Colour?")[0], "file": str(FIXTURES / f"images/{n}.png")}
            for n in names
        ]

    project.write("rows/train.jsonl", rows("red", "blue", "red"))
    project.write("rows/test.jsonl", rows("blue"))
    project.build(
        project.root / "rows", images="file", curate={"duplicates": "drop", "leaks": "drop"}
    )
    assert project.reasons() == {1: "leak", 2: "duplicate"}


def test_leak_cases(project):
    project.build(FIXTURES / "leaks", curate={"leaks": "drop"})
    assert (project.indexes(), project.reasons()) == ([2, 3], {0: "leak", 1: "leak"})
    assert project.reasons(file="flagged.jsonl") == {2: "leak_variant"}
    assert project.listed()[1]["matched"].items() >= {"split": "test", "row": 0}.items()


def test_signs_operators_and_digits_count_and_the_templates_words_do_not(project):
    train = [
        r"Find \(X + 12\).",
        "Find x-12.",
        "Find x+1 2.",
        "Find x*12.",
        f"So {LONG}.",
        "Other.",
    ]
    project.write("rows/train.jsonl", asked(*train, "Is 1234567890123 odd?"))
    project.write("rows/test.jsonl", asked("Find $x+12$.", LONG, "Is 1234567899923 odd?"))
    prompt = "{{ question }} " + "Please think with care and then give the answer at the end. " * 5
    project.build(project.root / "rows", prompt=prompt, curate={"leaks": "drop"})
    assert project.reasons() == {0: "leak", 4: "leak_paraphrase"}
    assert list(project.reasons(file="flagged.jsonl")) == [6]


def test_leaks_against_other_recipes_and_files(project):
    questions = ["Name a bird.", "How far is it?", "Who won?", "Is it wet?", "Why not?", "When?"]
    project.build(
        asked(*questions[:5]), name="built", prompt="{{ question }} Answer inside a box, please."
    )
    project.recipe(asked("When?"), name="other", prompt="Think hard: {{ question }}")
    project.write("raw.csv", "Problem,Answer\nWhere is it?,1\n")
    against = ["other", "../raw.csv", "../data/built/train.parquet"]
    project.build(
        asked("Fresh?", "when?", "Where is it?", "Who won?"),
        curate={"leaks": "drop", "against": against},
    )
    assert [entry["matched"]["source"] for entry in project.listed()] == [
        "other",
        "raw.csv",
        "train.parquet",
    ]
    project.write("raw.csv", "Problem,Answer\nFresh?,1\n")
    project.run("build", "mine")
    assert project.indexes() == [2]


@given(st.lists(st.text("aB1 2$+\\(é漢\n\u00a0", max_size=7), min_size=1, max_size=30))
def test_hashes_agree_with_the_tokens(texts):
    cleaned = normalised(pa.array(["x", *texts]))[1:]
    hashes = Tokens.of(cleaned).row_hashes()[0].tolist()
    tokens = [tuple(spelled_out(text)) for text in cleaned.to_pylist()]
    assert len(set(hashes)) == len(set(tokens)) == len(set(zip(hashes, tokens, strict=True)))


@pytest.fixture
def tokenizer(project):
    """One token for each word, and two for the chat template."""
    import tokenizers

    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"?": 0}, unk_token="?"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    template = "{% for t in tools or [] %}tool {% endfor %}user {{ messages[0].content }} assistant"
    project.write("words/tokenizer.json", words.to_str())
    config = {"chat_template": template, "tokenizer_class": "PreTrainedTokenizerFast"}
    return str(project.write("words/tokenizer_config.json", json.dumps(config)).parent)


def test_prompts_are_counted_after_the_chat_template_and_tool_schemas(project, tokenizer):
    curate = {"max_prompt_tokens": 5, "tokenizer": tokenizer}
    project.build(asked("a b", "a b c", "a b c d"), curate=curate)
    assert project.reasons() == {2: "prompt_too_long"}
    output = project.run(
        "check", "data/mine/train.parquet", "--tokenizer", tokenizer, "--max-prompt-tokens", 4
    )
    assert "prompt_too_long (1)" in output
    tools = project.write("tools.yaml", "tools: [{tool_schema: {type: function}}]")
    project.build(asked("a b", "a b c"), curate={**curate, "tool_schemas": str(tools)})
    assert project.indexes() == [0]
    assert "Image tokens cannot be counted" in project.build(
        FIXTURES / "images",
        images="files",
        reward=EXACT,
        max_rejected=1,
        curate={**curate, "max_prompt_tokens": 50},
    )


def test_pass_rates_from_a_field(project):
    rates = [0, 0.25, "50%", 1, None, 7]
    rows = [{**row, "rate": rate} for row, rate in zip(sums(6), rates, strict=True)]
    output = project.build(rows, curate={"pass_rate": {"field": "rate"}}, max_rejected=0.3)
    assert project.reasons() == {0: "pass_rate", 3: "pass_rate", 5: "bad_pass_rate"}
    assert "1 rows have no pass rate" in output
    project.build(rows[:5], curate={"pass_rate": {"field": "rate", "min": 0.5}})
    assert project.indexes() == [2, 3, 4]


def test_pass_rates_from_graded_replies(project):
    said = [["0", "0"], ["2", "9"], ["9", "9"]]
    replies = [
        {"question": row["question"], "said": s} for row, s in zip(sums(3), said, strict=True)
    ]
    path = str(project.write("replies.jsonl", replies[::-1]))
    curate = {"pass_rate": {"replies": {"path": path, "match": "question", "reply": "said"}}}
    project.build(sums(4), reward=EXACT, curate=curate)
    assert project.indexes() == [1, 3]
    output = project.build(sums(4), reward={"scorer": "external"}, curate=curate, status=2)
    assert "needs a scorer that can grade" in output
