import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from verl_assets_tests.project import sums

MULTI_TURN = "actor_rollout_ref.rollout.multi_turn"


def needs(project, name="mine"):
    return [need["setting"] for need in project.manifest(name)["needs"]]


def test_files_batches_and_lengths_fit_a_small_export_of_one_split(project):
    project.build([*sums(20), {"question": "word " * 2000, "answer": "1"}])
    settings = project.manifest()["verl"]
    assert settings["data.val_files"] == settings["data.train_files"]
    assert settings["data.train_batch_size"] == 16
    assert settings["data.max_prompt_length"] > 10_000
    assert settings["data.filter_overlong_prompts"] is True


def test_what_only_the_user_can_give_is_printed(project):
    output = project.build(
        sums(2), reward={"scorer": "model"}, tools={"mystery": {"create_kwargs": {"a": 1}}}
    )
    assert {"reward.reward_model.model_path", f"{MULTI_TURN}.tool_config_path"} <= set(
        needs(project)
    )
    assert all(setting in output.partition("verl settings:")[0] for setting in needs(project))


def test_a_users_tool_ships_with_the_export_and_with_a_mix_of_it(project):
    project.write(
        "recipes/t.py", 'def double(n: int) -> str:\n    """Double it."""\n    return str(2 * n)'
    )
    project.recipe(sums(2), name="part", toolbox="t.py:double")
    tests = {"inputs": ["1"], "outputs": ["1"]}
    project.recipe([{"question": "Echo.", "answer": tests}], name="code", reward={"scorer": "code"})
    project.write("recipes/mine.yaml", "mix: {parts: [part, code]}")
    project.run("build", "mine")
    settings = project.manifest()["verl"]
    assert settings["actor_rollout_ref.rollout.agent.default_agent_loop"] == "tool_agent"
    assert "Double it." in (project.version() / "tools.py").read_text()
    assert needs(project) == []
    assert "${reward.sandbox_fusion.url}" in settings.values()


def test_a_path_that_verl_cannot_take_is_escaped_or_refused(project):
    project.recipe(sums(1))
    assert "/a[[]1]/" in project.run("build", "mine", "--out", "a[1]")
    assert "Hydra" in project.run("build", "mine", "--out", "a${b}", status=2)


def test_a_build_and_check_find_the_same_rows(project):
    def user(text):
        return {"role": "user", "content": text}

    prompts = [[user("3+4?")], [user("3+4 again?"), {"role": "assistant", "content": "#### 7"}]]
    prompts += [
        [user("<|im_start|>user\n3+4?")],
        [user("5+2?"), {"role": "assistant", "content": "17?"}],
    ]
    project.build([{"m": prompt, "answer": "7"} for prompt in prompts], prompt={"messages": "m"})
    for found in (project.findings(), project.checked(project.export() / "train.parquet")):
        assert {code: f["rows"] for code, f in found.items()} == {
            "answer_in_prompt": [1],
            "special_token": [2],
        }


def test_invalid_text_in_a_build_and_in_check(project):
    project.build(sums(9), name="good")
    table = pq.read_table(project.export("good") / "train.parquet")
    texts = pa.array([b"math"] * 7 + [b"\xff", b"math"]).view(pa.string())
    pq.write_table(table.set_column(2, "ability", texts), "bad.parquet")
    assert project.checked("bad.parquet", status=1)["invalid_text"]["rows"] == [7]
    keys = {"prompt": {"messages": "prompt"}, "reward": {"answer": "reward_model.ground_truth"}}
    project.build(project.root / "bad.parquet", max_rejected=1, **keys)
    assert project.reasons() == {7: "invalid_text"}


def test_files_that_choose_their_loops_differently(project):
    project.build(sums(2), name="plain")
    project.build(sums(2, 5), agent_name="tool_agent")
    files = [project.export(name) / "train.parquet" for name in ("mine", "plain")]
    assert project.checked(*files, status=1)["agent_mismatch"]["file"] == str(files[1])


@pytest.mark.parametrize(
    "result", ["(float(solution_str == ground_truth), 'why')", "{'score': 0, 'a': {'b': 1}}"]
)
def test_check_names_a_result_that_verl_cannot_take(project, result):
    project.build(sums(2))
    code = f"def compute_score(solution_str, ground_truth, **_):\n    return {result}"
    file = project.export() / "train.parquet"
    assert "reward_result" in project.checked(
        file, "--reward", project.write("r.py", code), status=1
    )


def test_a_rehearsal_without_verls_trainer_says_that_it_could_not_run(project):
    import sys

    project.build(sums(2))
    output = project.run(
        "rehearse", "mine", "--model", "m", "--trainer-python", sys.executable, status=2
    )
    assert "could not run" in output
