import random
import string

import pytest

from verl_assets.masking import find_secret, redact
from verl_assets_tests.project import sums

SPELLINGS = [
    "postgresql://reader:{}@db.invalid/rows",
    "https://reader:a/b@{}@host.invalid/rows.csv",
    "https://host.invalid/rows.csv?gid=2&api_key={}",
    "https://host.invalid/rows.csv?X-Amz-Signature={}",
    "https://host.invalid/rows#access_token={}",
    "host=db.invalid password={} user=reader",
    "Authorization: Bearer {}",
    "sk-proj-{}",
]
ORDINARY = [
    r'PICTURE = r"https://\S+?\.png"',
    'client = OpenAI(api_key="EMPTY", base_url="http://localhost:8000/v1/x@2")',
    'key = os.environ["OPENAI_API_KEY"]; API_KEY = "JUDGE_API_KEY"',
    'url = f"postgresql://{user}:{password}@{host}/db?token={token}"',
    'eos_token = "<|endoftext|>"; pad_token="[PAD]"; secret = "elephant"',
    "connect(password=args.password, token=settings.token2)",
    'headers = {"Authorization": f"Bearer {key}"}  # Basic arithmetic',
    'DIGEST = "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08"',
]


def secret_for(seed):
    return "k7" + "".join(random.Random(seed).choices(string.ascii_letters + string.digits, k=22))


def assert_nowhere(secret, project, output):
    assert secret not in output
    for file in (project.root / "data").rglob("*"):
        assert file.is_dir() or secret.encode() not in file.read_bytes(), file


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_secret_is_found_and_masked(spelling):
    text = f"It failed on '{spelling.format(secret := secret_for(spelling))}' twice"
    assert find_secret(f"\n{text}")[0] == 2
    assert secret not in redact(text)
    assert redact(text).endswith("' twice")
    assert redact(redact(text)) == redact(text)


@pytest.mark.parametrize("code", ORDINARY)
def test_ordinary_code_holds_no_secret(code):
    assert find_secret(code) is None


def test_a_harmless_parameter_stays():
    assert redact(url := "https://host.invalid/export?format=csv&gid=2") == url


@pytest.mark.parametrize("seed", range(10))
def test_a_planted_secret_is_never_published(project, monkeypatch, seed):
    secret = secret_for(seed)
    text = random.Random(seed).choice(SPELLINGS).format(secret)
    monkeypatch.setenv("WAREHOUSE", secret)
    raising = 'import os\ndef f(r):\n    assert r["answer"] != "0", os.environ["WAREHOUSE"]\n'
    code, keys, status = [
        (f"LOGIN = {text!r}\nf = dict", {}, 2),
        (f"{raising}    return r", {"max_rejected": 1}, 0),
        ("f = dict", {"description": text}, 0),
        ("f = dict", {"prompt": f"{{{{ question }}}} {text}"}, 2),
        ("f = dict", {"extra_info": {"service": {"api_key": secret}}}, 2),
    ][seed % 5]
    project.write("recipes/own.py", code)
    output = project.build(sums(3), status, transform="own.py:f", reward={"audit": "skip"}, **keys)
    assert_nowhere(secret, project, output)
    assert status == 0 or "environment variable" in output


def test_code_is_published_as_it_was_written(project):
    code = project.write("recipes/own.py", f"{ORDINARY[0]}\r\nf = dict\r\n")
    project.build(sums(3), transform="own.py:f", reward={"audit": "skip"})
    assert (project.version() / "own.py").read_bytes() == code.read_bytes()
