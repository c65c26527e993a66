"""`check --reward`: a function is loaded, called and read as verl would."""

import pytest

from verl_assets_tests.checks.broken import GOOD, asking, write
from verl_assets_tests.project import sums

FUNCTION = """import re
from concurrent.futures import ProcessPoolExecutor

def same(reply, truth):
    return float(re.findall(r"Total: (.*)", reply) == [truth])

%s compute_score(data_source, solution_str, ground_truth, extra_info=None):
    right = same(solution_str, ground_truth)
    %s
"""


def checked(project, body, *options, status=1, keyword="def", rows=(GOOD,)):
    project.write("reward.py", FUNCTION % (keyword, body))
    arguments = write("f.parquet", list(rows)), "--reward", "reward.py", "--reply"
    found = project.checked(*arguments, *(options or ["Total: {answer}"]), status=status)
    return {code: each for code, each in found.items() if each["severity"] == "error"} or found


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ("return ProcessPoolExecutor(1).submit(same, 'a', 'b').result()", "reward_raised"),
        ("return {'score': right, 'guesses': []}", "reward_result"),
        ("return right, 'why'", "reward_result"),
        ("import absent_library", "reward_not_run"),
        (
            "return (solution_str[-2:].strip() == '2') / 8 + ('To' in solution_str) * 7 / 8",
            "wrong_outscores_right",
        ),
    ],
)
def test_what_would_fail_in_verl_is_an_error(project, body, code):
    assert list(checked(project, body)) == [code]


def test_a_function_that_reads_the_thinking_is_warned_of(project):
    found = checked(project, "return right", keyword="async def", status=0)
    messages = project.run(
        "check", "f.parquet", "--reward", "reward.py", "--reply", "Total: {answer}"
    )
    assert found["won_by_wrong_reply"]["rows"] == [0]
    assert "thinking that is cut off gets full reward" in messages
    assert "an answer in the thinking only gets full reward" in messages


def test_a_function_that_demands_the_tag_which_the_template_writes(project):
    tokenizers = pytest.importorskip("tokenizers")
    model = tokenizers.Tokenizer(tokenizers.models.WordLevel({"?": 0}, "?"))
    project.write("model/tokenizer.json", model.to_str())
    project.write("model/tokenizer_config.json", '{"tokenizer_class": "PreTrainedTokenizerFast"}')
    project.write("model/chat_template.jinja", "{{ messages[0].content }}<think>\n")
    body, reply = (
        "return right * solution_str.startswith('<think>')",
        "<think>.</think>Total: {answer}",
    )
    assert "cannot_be_won" not in checked(project, body, reply, status=0)
    found = checked(project, body, reply, "--tokenizer", "model")
    assert "template writes <think>" in found["cannot_be_won"]["message"]


def test_rows_are_named_by_their_index(project):
    rows = [{**GOOD, "prompt": asking(f"{n}?"), "extra_info": {"index": n}} for n in (70, 90)]
    found = checked(project, "return right * (extra_info['index'] == 70)", rows=rows)
    assert found["cannot_be_won"]["rows"] == [90]


def test_a_prompt_that_links_to_a_picture_which_the_row_lacks(project):
    texts = [
        "See ![](fig1.png)",
        '<img src="https://example.org/a">',
        "\\includegraphics{a}",
        "Is 3![x](y + 1) even? Write an <img> tag.",
    ]
    rows = [{"question": text, "answer": "1"} for text in texts]
    project.build([*sums(1), *rows])
    assert project.findings()["missing_media"]["rows"] == [1, 2, 3]
    assert project.checked(project.export() / "train.parquet")["missing_media"]["rows"] == [1, 2, 3]
