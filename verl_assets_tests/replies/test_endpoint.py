import json
import re
import time
from http.server import BaseHTTPRequestHandler

import pytest
from tokenizers import Tokenizer
from tokenizers.models import WordLevel

from verl_assets_tests.project import sums
from verl_assets_tests.servers import serving
from verl_assets_tests.trainer.models import THINKING, model

KEY = "sk-not-a-real-key"


@pytest.fixture
def server(monkeypatch):
    """Ignores `n`. Each item of `faults` spoils one request. Offered a tool, it calls it."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            Handler.requests.append(request)
            fault = Handler.faults.pop(0) if Handler.faults else None
            fault = 422 if request.keys() & Handler.unknown else fault
            if fault == "stall":
                return time.sleep(4)
            last, number = request["messages"][-1], request["messages"][0]["content"].split()[2]
            answer = last["content"] if last["role"] == "tool" else 2 * int(number) + Handler.error
            message = {"role": "assistant", "content": f"#### {answer}"}
            if "tools" in request and last["role"] != "tool":
                call = {"name": "add", "arguments": json.dumps({"n": int(number)})}
                message = {"content": None, "tool_calls": [{"id": "1", "function": call}]}
            choice = {"index": 0, "message": message, "finish_reason": fault or "stop"}
            is_refused = isinstance(fault, int)
            Handler.answered += not is_refused
            self.send_response(fault if is_refused else 200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Retry-After-Ms", "1")
            self.end_headers()
            body = {"error": self.headers["Authorization"]} if is_refused else {"choices": [choice]}
            return self.wfile.write(json.dumps(body).encode())

    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    Handler.faults, Handler.requests, Handler.unknown = [], [], set()
    Handler.answered = Handler.error = 0
    with serving(Handler) as url:
        Handler.keys = {
            "endpoint": f"{url}/v1",
            "model": "m",
            "n": 3,
            "concurrency": 1,
            "timeout": 3,
        }
        yield Handler


def test_a_server_that_refuses_stalls_aborts_and_ignores_n(project, server):
    server.faults = [429, "stall", 503, "length", "abort"]
    project.build(sums(3), replies=server.keys)
    review = project.manifest()["review"]
    assert (review["replies"], review["cut_off"], review["rates"]["paid"]) == (9, 1, 8)


def test_nothing_is_asked_twice_and_the_key_is_written_nowhere(project, server):
    server.faults = [None, None, None, None, 401]
    output = project.build(sums(3), replies=server.keys, status=1)
    assert "OPENAI_API_KEY" in output
    output += project.run("build", "mine")
    project.build(sums(3), replies={**server.keys, "concurrency": 4}, reward={"scorer": "exact"})
    project.run("build", "mine", "--recompute")
    assert server.answered == 9
    files = [path.read_bytes() for path in project.root.rglob("*") if path.is_file()]
    assert not any(KEY.encode() in content for content in [output.encode(), *files])


@pytest.mark.parametrize(
    ("recipe", "opening", "length"),
    [({}, "", 2048), ({}, THINKING, 8192), ({"max_response_tokens": 300}, THINKING, 300)],
)
def test_it_samples_the_policy_that_verl_will(project, server, recipe, opening, length):
    folder = model(project, opening=opening)
    project.build(sums(1), replies={**server.keys, "model": str(folder)}, **recipe)
    verls = {"temperature": 1, "top_p": 1, "top_k": -1, "repetition_penalty": 1}
    assert (verls | {"max_tokens": length}).items() <= server.requests[0].items()
    assert f"data.max_response_length={length} " in project.run("launch", "mine", "--model", folder)


def test_review_reads_the_replies_that_a_build_with_a_model_sampled(project, server):
    folder = model(project, opening=THINKING)
    Tokenizer(WordLevel({"?": 0}, "?")).save(str(folder / "tokenizer.json"))
    project.recipe(sums(1), replies=server.keys)
    project.run("build", "mine", "--model", folder)
    project.run("review", "mine")
    assert [request["max_tokens"] for request in server.requests] == [8192] * 3


def test_a_server_that_refuses_verls_parameters_is_sampled_and_named(project, server):
    server.unknown = {"top_k", "n"}
    project.recipe(sums(3), replies=server.keys)
    for flags in ([], ["--recompute"]):
        assert "refused top_k" in project.run("build", "mine", *flags)
    assert (server.answered, len(server.requests)) == (9, 12)


def test_tools_are_sent_and_run_and_their_calls_are_kept(project, server):
    project.write(
        "recipes/t.py",
        'def add(n: int, create_kwargs: dict) -> str:\n    """Add it."""\n'
        '    return str(n + int(create_kwargs["other"]))',
    )
    tools = {"add": {"create_kwargs": {"other": "{{ question.split()[2] }}"}}}
    project.build(sums(2, 1), replies=server.keys, toolbox="t.py:add", tools=tools)
    assert server.requests[0]["tools"][0]["function"]["name"] == "add"
    assert project.manifest()["review"]["rates"]["paid"] == 6
    stored = (project.root / ".verl-assets/mine/replies.sqlite").read_bytes()
    assert b'<tool_call>\n{"name": "add", "arguments": {"n": 2}}' in stored


def test_a_tool_finds_the_files_beside_its_code(project, server):
    project.write("recipes/factor.txt", "2")
    project.write(
        "recipes/t.py",
        'from pathlib import Path\ndef add(n: int) -> str:\n    """Add it."""\n'
        '    return str(n * int(Path(__file__).with_name("factor.txt").read_text()))',
    )
    reward = {"files": "factor.txt"}
    project.build(sums(2, 1), replies=server.keys, toolbox="t.py:add", reward=reward)
    assert project.manifest()["review"]["rates"]["paid"] == 6


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"tools": {"mystery": {"create_kwargs": {"a": 1}}}}, "mystery"),
        ({"agent_name": "tool_agent"}, "tool_agent"),
        ({"toolbox": "search"}, "SEARCH_URL"),
    ],
)
def test_tools_that_cannot_run_here_are_refused_before_any_request(project, server, keys, named):
    assert named in project.build(sums(2), replies=server.keys, status=2, **keys)
    assert server.requests == []


def test_the_build_says_when_it_sampled_and_one_flag_samples_again(project, server):
    project.build(sums(2), replies=server.keys)
    server.error = 1  # another checkpoint, under the same name
    assert re.search(r"sampled (at|from) \d{4}-.*--resample", project.run("build", "mine"))
    assert project.manifest()["review"]["rates"]["paid"] == 6
    server.faults = [None, 401]
    project.run("build", "mine", "--resample", status=1)
    project.run("build", "mine")
    assert (project.manifest()["review"]["rates"]["paid"], server.answered) == (0, 12)
