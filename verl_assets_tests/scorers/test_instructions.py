import pytest

from verl_assets.scorers import scorer_named
from verl_assets.scorers.instructions_reward import compute_score
from verl_assets.shipped.constraints import CONSTRAINTS

FEW = {"relation": "less than"}
CASES = {
    "response_language": (
        {"language": "de"},
        "Das ist wirklich ein schöner Tag.",
        "What a day this is.",
    ),
    "existence": ({"keywords": ["c++", "cat"]}, "A Cat writes C++.", "A cat writes C."),
    "frequency": ({"keyword": "ha", "frequency": 2, **FEW}, "Ha.", "Ha ha."),
    "forbidden_words": ({"forbidden_words": ["cat"]}, "A catalog.", "A CAT."),
    "letter_frequency": (
        {"letter": "!", "let_frequency": 2, "let_relation": "at least"},
        "A!!",
        "A!",
    ),
    "number_sentences": ({"num_sentences": 2, **FEW}, "Dr. Lee paid 3.5, e.g. twice.", "Go! Now."),
    "number_paragraphs": ({"num_paragraphs": 2}, "a\n***\nb", "a\n***\n***\nb"),
    "number_words": ({"num_words": 3, **FEW}, "Two words.", "Now three words."),
    "nth_paragraph_first_word": (
        {"num_paragraphs": 2, "nth_paragraph": 2, "first_word": "so"},
        'a\n\n"So, b',
        "So\n\nb",
    ),
    "number_placeholders": ({"num_placeholders": 2}, "[a] [b]", "[a] b]"),
    "postscript": ({"postscript_marker": "P.P.S"}, "a\np. p. s b", "a\nP.S. b"),
    "number_bullet_lists": ({"num_bullets": 2}, "* a\n - b\n**c**", "* a"),
    "constrained_response": ({}, "My answer is no.", "No."),
    "number_highlighted_sections": ({"num_highlights": 2}, "*a* **b**", "*a* * *"),
    "multiple_sections": (
        {"section_spliter": "Part", "num_sections": 2},
        "Part 1 Part 2",
        "Part 1",
    ),
    "json_format": ({}, '```JSON\n{"a": 1}\n```', "{a: 1}"),
    "title": ({}, "<<A>> b", "<< >>"),
    "two_responses": ({}, "a ****** b", "a ****** a"),
    "repeat_prompt": ({"prompt_to_repeat": "Say hi."}, "say hi. Hi.", "Hi. Say hi."),
    "end_checker": ({"end_phrase": "Bye."}, '"So, bye."', "Bye. Then."),
    "quotation": ({}, '"a"', '"'),
    "capital_word_frequency": (
        {"capital_frequency": 2, "capital_relation": "at least"},
        "A BC",
        "A-B c",
    ),
    "english_capital": ({}, "ALL OF IT", "ВСЁ"),
    "english_lowercase": ({}, "all of it", "All of it"),
    "no_comma": ({}, "<think>a, b</think>c", "a, b"),
}


@pytest.mark.parametrize("name", CONSTRAINTS)
def test_each_constraint(name):
    arguments, follows, breaks = CASES[name.partition(":")[2]]
    given = {"instruction_id_list": [name], "kwargs": [{"padding": None, **arguments}]}
    truth = scorer_named("instructions").normalise(given)
    assert [compute_score("", reply, truth) for reply in (follows, breaks, " ")] == [1, 0, 0]


def test_all_must_be_followed_and_an_unknown_one_rejects_its_row(project):
    def row(*names, **arguments):
        return {
            "prompt": f"{names}",
            "instruction_id_list": names,
            "kwargs": [arguments] * len(names),
        }

    rows = [row("punctuation:no_comma", "startend:quotation"), row("count:rhymes")]
    source = project.write(
        "rows.jsonl", [*rows, row("length_constraints:number_words", num_words=3)]
    )
    project.write("recipes/mine.yaml", "extends: ifeval\nmax_rejected: 1")
    project.run("build", "mine", "--source", source)
    assert project.reasons() == {1: "unknown_constraint", 2: "unmatchable_answer"}
    assert "count:rhymes" in project.listed()[0]["detail"]
    assert [project.reward()("", r, *project.truths()) for r in ('"a"', '"a, b"')] == [1, 0]
