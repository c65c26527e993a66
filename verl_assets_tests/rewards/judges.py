"""A stand-in for a judge's server, which answers as a test tells it to."""

import json
import re
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler

from verl_assets_tests.servers import serving


def said(content, finish_reason="stop"):
    return 200, {"choices": [{"message": {"content": content}, "finish_reason": finish_reason}]}


def verdict(met):
    return said(json.dumps({"reason": "Compared them.", "met": met}))


def by_inclusion(pieces, _body):
    """Met if the reply holds the reference or the criterion."""
    return verdict(pieces.get("reference", pieces.get("criterion")) in pieces["reply"])


def pieces_of(body):
    text = body["messages"][-1]["content"]
    mark = re.search(r"tags that end in (\w+)", text)[1]
    return dict(re.findall(rf"<(\w+)-{mark}>\n(.*?)\n</\1-{mark}>", text, re.DOTALL))


class Judge:
    """`answer` gives a status and a body from a request's pieces and body, or None to hang up."""

    def __init__(self, answer):
        self.answer, self.url, self.requests, self.keys = answer, "", [], set()


@contextmanager
def judge_server(answer=by_inclusion):
    judge, lock = Judge(answer), threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send(200, {"data": [{"id": "listed"}]})

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            with lock:
                judge.requests.append(body)
                judge.keys.add(self.headers["Authorization"])
            if answered := judge.answer(pieces_of(body), body):
                self.send(*answered)

        def send(self, status, body, headers=None):
            content = body if isinstance(body, bytes) else json.dumps(body).encode()
            with suppress(OSError):
                self.send_response(status)
                for name, value in {"Content-Length": len(content), **(headers or {})}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(content)

        def log_message(self, *_):
            pass

    with serving(Handler) as url:
        judge.url = f"{url}/v1"
        yield judge
