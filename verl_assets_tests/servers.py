"""Servers on loopback, for the length of a test."""

import json
import socket
import socketserver
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil


class _WebServer(ThreadingHTTPServer):
    # verl calls a sandbox 64 times at once. Python's queue of 5 would reset some of the calls.
    request_queue_size = socket.SOMAXCONN


@contextmanager
def _running(server):
    with server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def serving(handler):
    with _running(_WebServer(("127.0.0.1", 0), handler)) as server:
        yield f"http://127.0.0.1:{server.server_port}"


class Sandbox(BaseHTTPRequestHandler):
    """Sandbox Fusion's `/run_code`, for Python. A subclass changes `answer` to fail."""

    def do_POST(self):
        status, answer = self.answer(
            json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        )
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def answer(self, job):
        with tempfile.TemporaryDirectory() as folder:
            (file := Path(folder, "main.py")).write_text(job["code"])
            given = job.get("stdin") or ""
            ran = subprocess.run(
                [sys.executable, file], input=given, capture_output=True, text=True, cwd=folder
            )
        result = {"stdout": ran.stdout, "stderr": ran.stderr, "return_code": ran.returncode}
        status = "Failed" if ran.returncode else "Success"
        return 200, {"status": status, "run_result": {"status": "Finished", **result}}

    def log_message(self, *_):
        pass


def relaying(host, port, forth=bytes, back=bytes):
    """From another loopback address to 127.0.0.1. Each piece passes through `forth` or `back`."""

    def carry(source, target, change):
        with suppress(OSError):
            while piece := source.recv(1 << 16):
                target.sendall(change(piece))
            target.shutdown(socket.SHUT_WR)

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", port)) as far:
                threading.Thread(target=carry, args=(self.request, far, forth), daemon=True).start()
                carry(far, self.request, back)

    server = socketserver.ThreadingTCPServer((host, port), Handler)
    server.daemon_threads = True
    return _running(server)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as held:
        return held.getsockname()[1]


def eventually(look, seconds=120, pause=0.05):
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(pause)
    return found


def family(pid):
    parent = psutil.Process(pid)
    return [parent, *parent.children(recursive=True)]


def addresses(processes):
    """Every address that the processes listen on or are connected to."""
    pids = {process.pid for process in processes}
    found = [c for c in psutil.net_connections("tcp") if c.pid in pids]
    return {(c.raddr or c.laddr).ip.removeprefix("::ffff:") for c in found}


def end(processes, seconds=0):
    if seconds:
        processes[0].terminate()
        psutil.wait_procs(processes, seconds)
    for process in processes:
        try:
            process.kill()
        except psutil.NoSuchProcess:
            continue
    psutil.wait_procs(processes, 5)
