import pytest

from verl_assets.errors import RecipeError
from verl_assets.settings import Settings
from verl_assets.stages.build import Build


def load(name):
    return Build.load(name, Settings()).recipe


def test_extends_merges_mappings_replaces_lists_and_removes_nulls(project):
    text = "extends: gsm8k_tool\nprompt: ['{{ question }}']\nextra_info: {a: b, question: null}\n"
    project.write("recipes/mine.yaml", text)
    recipe = load("mine")
    assert [turn.content for turn in recipe.prompt] == ["{{ question }}"]
    assert recipe.extra_info == {"answer": "{{ answer }}", "a": "b"}
    assert recipe.source.hub == "openai/gsm8k"


def test_a_path_replaces_an_inherited_hub_and_stays_relative_to_its_own_file(project):
    project.write("elsewhere/base.yaml", "extends: gsm8k\nsource: {path: rows.jsonl, limit: 5}")
    project.write("recipes/mine.yaml", "extends: ../elsewhere/base.yaml")
    source = load("mine").source
    assert (source.hub, source.config, source.limit) == (None, None, 5)
    assert source.path == str(project.root / "elsewhere/rows.jsonl")


def test_a_recipe_shadows_and_extends_the_built_in_of_its_name(project):
    project.write("recipes/gsm8k.yaml", "extends: gsm8k\nability: sums")
    assert (load("gsm8k").ability, load("gsm8k").reward.scorer) == ("sums", "gsm8k")
    assert load("gsm8k_tool").ability is None


def test_yaml_keeps_words_dates_and_padded_numbers_as_text(project):
    text = "extends: gsm8k\nsource: {revision: 0123456}\nextra_info: {a: no, b: 2020-02-29, c: 3}"
    project.write("recipes/mine.yaml", text)
    recipe = load("mine")
    assert recipe.source.revision == "0123456"
    assert [recipe.extra_info[key] for key in "abc"] == ["no", "2020-02-29", 3]


ALIASES = "a: &a [1,1,1,1,1,1,1,1,1]\n" + "".join(
    f"{new}: &{new} [{', '.join(['*' + old] * 9)}]\n"
    for old, new in zip("abcdefghi", "bcdefghij", strict=True)
)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("extends: demo\npromt: x", "promt: unknown key. Did you mean 'prompt'?"),
        ("extends: demo\nreward: {scoer: x}", "reward.scoer: unknown key. Did you mean 'scorer'?"),
        ("extends: demo\nprompt: [{contnt: x}]", "Did you mean 'content'?"),
        ("extends: demo\nreward: {scorer: maths}", "Did you mean 'math'?"),
        ("extends: demo\nreward: {extract: boxd}", "Did you mean 'boxed'?"),
        ("extends: demo\nreward: {extract: '(a'}", "not a valid regular expression"),
        ("extends: demo\nprompt: '{{ question'", "prompt[0].content: is not a valid template"),
        ("extends: demo\nprompt: '{{ question | nope }}'", "No filter named 'nope'"),
        ('extends: demo\nprompt: "{{ q }} \\boxed{}"', "put LaTeX in single quotes"),
        ("extends: demo\nprompt: {{ question }}", "needs single quotes"),
        ("extends: demo\nability: a\nability: b", "'ability' is given twice"),
        ("extends: demo\nsft: {}", "exactly one of reward, sft"),
        ("extends: demo\nsource: {test_size: 1.5}", "share between 0 and 1"),
        ("extends: demo\nsource: {encoding: klingon}", "source.encoding: is unknown"),
        ("extends: demo\nextra_info: {index: x}", "sets 'index' itself"),
        ("extends: demo\ntest_size: 0.1", "test_size: unknown key. It belongs under `source`."),
        ("extends: demo\nsource: rows.csv", "source: must hold keys"),
        ("extends: demo\nsource: {where: '{{ n | int }} > 1'}", "true for every row"),
        ("extends: demo\nprompt: question", "Write a field as {{ question }}"),
        ("extends: demo\nprompt: 'Solve {question}.'", "Write a field as {{ question }}"),
        ("extends: demo\ncolumns: {reward_model: {a: b}}", "columns: the build makes"),
        ("mix: {parts: [{recipe: demo, weight: inf}]}", "finite number"),
        ("extends: gsm8", "Did you mean 'gsm8k'?"),
        ("extends: mine", "in a circle"),
        ("mix: {parts: [mine]}", "in a circle"),
        ("prompt: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("", "must hold keys"),
        pytest.param("a: " + "[" * 5000, "nests over", id="deep"),
        pytest.param(ALIASES, "nests over", id="aliases"),
    ],
)
def test_a_wrong_recipe_names_the_place_and_the_fix(project, text, words):
    project.write("recipes/mine.yaml", text)
    with pytest.raises(RecipeError) as raised:
        load("mine")
    assert words in str(raised.value)
    assert "mine.yaml" in str(raised.value)
