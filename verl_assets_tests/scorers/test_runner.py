"""The runner of programs: confinement, limits, the sandbox, and faults that are not a reply's."""

import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from verl_assets.scorers import scorer_named
from verl_assets.shipped.attempt import Attempt, UnscoredError
from verl_assets.shipped.programs import runner
from verl_assets_tests.servers import Sandbox, eventually, free_port, serving

CODE, TESTS = scorer_named("code"), scorer_named("python_tests")
PRINTS_6 = CODE.normalise({"inputs": [""], "outputs": ["6"]})
# A kernel without Landlock answers its first call so.
WITHOUT_LANDLOCK = ("444, 445, 446", "4444, 445, 446")


def score(code, unconfined=False, **settings):
    return CODE.grade(Attempt(code, PRINTS_6, settings=settings), unconfined=unconfined)


def denied(actions):
    """A program that prints 6 if every action fails, and 6 is all that it prints."""
    return (
        f"import os, resource, socket\nfor action in {actions!r}:\n"
        "    try:\n        exec(action)\n        print(action)\n"
        "    except (OSError, KeyError, ValueError):\n        pass\nprint(6)\n"
    )


@pytest.fixture
def outside(tmp_path, monkeypatch):
    """Actions on a file, a variable and servers of this test's own."""
    (file := tmp_path / "answers").write_text("6")
    monkeypatch.setenv("TRAINER_SECRET", "6")
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as unix,
    ):
        udp.bind(("127.0.0.1", 0))
        unix.bind(str(tmp_path / "s"))
        yield [
            f"open('{file}').read()",
            f"os.listdir('{tmp_path}')",
            f"open('{tmp_path}/new', 'w')",
            f"os.chmod('{file}', 0o600)",
            f"os.utime('{file}')",
            f"os.truncate('{file}', 1)",
            f"os.link('{file}', 'mine')",
            f"open('{__file__}').read()",
            f"open('/proc/{os.getpid()}/environ').read()",
            f"os.kill({os.getpid()}, 0)",
            f"socket.create_connection({tcp.getsockname()})",
            f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'6', {udp.getsockname()})",
            f"socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'6', '{tmp_path}/s')",
            "os.environ['TRAINER_SECRET']",
            "os.fork() or os._exit(0)",
            "resource.setrlimit(resource.RLIMIT_DATA, (-1, -1))",
        ]


def test_a_program_reaches_nothing_outside_its_folder(outside):
    assert score(denied(outside)) == 1
    assert score(denied(["open('mine', 'w').write(open(os.__file__).read())"])) == 0


def test_a_datasets_tests_are_confined_too(outside):
    tests = denied(outside).replace("print(action)", "assert False") + "assert f()"
    assert TESTS.grade(Attempt("def f(): return 1", TESTS.normalise(tests))) == 1


def test_without_confinement_it_refuses_unless_allowed_or_sandboxed(monkeypatch, tmp_path):
    judge = runner._judge().replace(*WITHOUT_LANDLOCK)
    monkeypatch.setattr(runner, "_judge", lambda: judge)
    code = f"open('{tmp_path}/ran', 'w')\nprint(6)"
    with pytest.raises(runner.UnconfinedError, match=r"reward\.unconfined"):
        score(code)
    assert not (tmp_path / "ran").exists()
    with serving(Sandbox) as url:
        assert [score(code, unconfined=True), score(code, sandbox_fusion_url=url)] == [1, 1]


def test_a_program_that_spins_sleeps_or_swells_loses(monkeypatch):
    monkeypatch.setitem(runner._SECONDS, "stdin", 1)
    excesses = ["while 1: pass", "import time; time.sleep(99)", "bytearray(2 << 30)"]
    excesses.append("import os\nfor _ in range(600): os.mkdir('a'), os.chdir('a')")
    with ThreadPoolExecutor() as threads:
        assert list(threads.map(score, [f"print(6)\n{each}" for each in excesses])) == [0] * 4


def waiting_program():
    """The process of a program that has written the file `ready`."""
    for process in psutil.Process().children(recursive=True):
        try:
            if os.path.exists(f"{process.cwd()}/ready"):
                return process
        except psutil.Error:
            continue
    return None


WAITS = "import os\nopen('ready', 'w')\nwhile os.path.exists('ready'): pass\nprint(6)"


def test_a_paused_program_keeps_its_verdict(monkeypatch):
    monkeypatch.setitem(runner._SECONDS, "stdin", 2)
    with ThreadPoolExecutor() as threads:
        result = threads.submit(score, WAITS)
        (program := eventually(waiting_program)).suspend()
        os.unlink(f"{program.cwd()}/ready")
        threading.Event().wait(2.5)
        program.resume()
        assert result.result() == 1


def test_a_program_that_is_killed_from_outside_gets_no_verdict():
    with ThreadPoolExecutor() as threads:
        result = threads.submit(score, WAITS)
        eventually(waiting_program).kill()
        with pytest.raises(UnscoredError, match="killed from outside"):
            result.result()


def test_a_python_that_cannot_start_gives_no_verdict():
    with pytest.raises(UnscoredError, match="does not start"):
        score("print(6)", memory_limit_mb=1)


def test_the_sandbox_gives_the_same_verdicts():
    programs = ["import threading\nthreading.Thread(target=print, args=[6]).start()", "print(6.0)"]
    tested = Attempt("def f(): return 1", TESTS.normalise("assert f() == 1"))
    with serving(Sandbox) as url:
        there = [score(code, sandbox_fusion_url=url) for code in programs]
        assert there == list(map(score, programs)) == [1, 0]
        settings = {"sandbox_fusion_url": url}
        assert TESTS.grade(Attempt(tested.reply, tested.truth, settings=settings)) == 1


@pytest.mark.parametrize(
    ("status", "answer"),
    [
        *((status, {}) for status in (429, 500, 503)),
        (200, {"status": "SandboxError", "run_result": None}),
        (200, {"status": "Failed", "run_result": {"status": "Error", "stdout": ""}}),
        (200, {"status": "Failed", "run_result": {"status": "TimeLimitExceeded"}}),
        (200, "not the service"),
        (None, "nothing listens"),
    ],
)
def test_an_outage_is_no_score(status, answer):
    with serving(type("Failing", (Sandbox,), {"answer": lambda *_: (status, answer)})) as url:
        url = url if status else f"http://127.0.0.1:{free_port()}"
        with pytest.raises(UnscoredError, match="the sandbox failed") as raised:
            score("print(6)", sandbox_fusion_url=f"{url}/run_code?key=hush")
    assert "hush" not in str(raised.value)


def test_max_concurrent_holds():
    inside, counts, pair = [], [], threading.Barrier(2)

    class Counting(Sandbox):
        def answer(self, job):
            inside.append(job)
            pair.wait(60)
            counts.append(len(inside))
            result = super().answer(job)
            inside.pop()
            return result

    with serving(Counting) as url, ThreadPoolExecutor(6) as threads:
        settings = {"sandbox_fusion_url": url, "max_concurrent": 2}
        scores = list(threads.map(lambda _: score("print(6)", **settings), range(6)))
    assert (scores, max(counts)) == ([1] * 6, 2)
