"""Real HDFS, and an S3 server."""

import os
import signal
import socket
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler

import pytest
import requests

import verl_assets as va
from verl_assets.storage import lease
from verl_assets.storage.store import open_store
from verl_assets_tests import clips
from verl_assets_tests.project import jsonl, sha256, sums
from verl_assets_tests.s3 import SECRET
from verl_assets_tests.servers import addresses, eventually, family, free_port, serving
from verl_assets_tests.storage import faults


@pytest.fixture(params=["hdfs", "s3"])
def root(request):
    found = request.getfixturevalue(request.param)
    return f"{getattr(found, 'url', found)}/{uuid.uuid4().hex}/odd #1?;x"


def test_publishing_reading_checking_listing_and_pruning(project, root):
    source = open_store(f"{root}/in")
    project.recipe(f"{root}/in/*.jsonl", reward={"scorer": "exact"})
    for count in (2, 3):
        source.write("train.jsonl", [jsonl(sums(count)).encode()])
        output = project.run("build", "mine", "--out", root)
    assert "(unchanged)" in project.run("build", "mine", "--out", root)
    store = open_store(f"{root}/mine")
    manifest = faults.assert_finished(store)
    assert manifest["changes"]["splits"]["train"]["added"] == 1
    assert f"Published to {root}/mine" in output
    assert f"/mine/versions/{manifest['version']}" in output.partition("data.train_files=")[2]
    project.run("build", "mine", "--source", f"{root}/in")
    assert store.sha256("train.parquet") == sha256(project.export() / "train.parquet")
    project.run("check", f"{root}/mine/train.parquet")
    project.run("prune", "mine", "--out", root, "--keep", 1, "--yes")
    assert project.run("versions", "mine", "--out", root).count("/versions/") == 1
    store.write("train.parquet", [b"theirs"])
    assert "--force" in project.run("build", "mine", "--out", root, status=1)


def test_a_fault_at_each_step_tears_nothing(root, tmp_path):
    faults.fault_at_every_step(root, tmp_path, 8 if root.startswith("hdfs") else 1)


def test_damage_is_caught_before_it_is_current(root, tmp_path):
    faults.damage_is_caught_before_it_is_current(root, tmp_path)


def test_the_lock_excludes_others_and_a_stale_claim_lapses(root, monkeypatch):
    inside, most = [], []

    def hold():
        with open_store(root).lock():
            inside.append(1)
            time.sleep(0.2)
            most.append(len(inside))
            inside.pop()

    threads = [threading.Thread(target=hold) for _ in range(3)]
    for step in ("start", "join"):
        for thread in threads:
            getattr(thread, step)()
    assert most == [1, 1, 1]
    monkeypatch.setattr(lease, "STALE_SECONDS", 1)
    taken_over = pytest.raises(faults.DataError, match="took over")
    with open_store(root).lock() as confirm, open_store(root).lock(), taken_over:
        confirm()


def fails(project, url, words, *options, **variables):
    """The deadline is the product's promise: exit 1 within 30 s."""
    output = project.spawn(
        "build", "demo", "--out", url, *options, status=1, timeout=30, **variables
    )
    assert words in output
    assert SECRET not in output


def test_s3_failures(project, s3):
    fails(project, "s3://absent/x", "NoSuchBucket")
    fails(project, s3, "cannot be reached", AWS_ENDPOINT_URL=f"http://127.0.0.1:{free_port()}")
    with socket.create_server(("127.0.0.1", 0)) as mute:
        fails(project, s3, "timeout", AWS_ENDPOINT_URL=f"http://127.0.0.1:{mute.getsockname()[1]}")


def test_hdfs_listens_on_loopback_only(hdfs):
    assert addresses(family(hdfs.pid("namenode")) + family(hdfs.pid("datanode"))) == {"127.0.0.1"}


def test_a_dead_namenode_is_an_outage_and_not_a_missing_file(project):
    url = f"hdfs://127.0.0.1:{free_port()}/x"
    fails(project, url, "refused")
    fails(project, "data", "refused", "--source", f"{url}/train.jsonl")


def test_a_frozen_namenode(project, hdfs):
    os.kill(hdfs.pid("namenode"), signal.SIGSTOP)
    try:
        fails(project, f"{hdfs.url}/frozen", "did not answer")
    finally:
        os.kill(hdfs.pid("namenode"), signal.SIGCONT)


def test_safe_mode_a_refused_permission_and_a_full_quota(project, hdfs):
    fails(project, f"{hdfs.url}/closed", "permission was refused", HADOOP_USER_NAME="guest")
    hdfs("dfs", "-mkdir", "/small")
    hdfs("admin", "-setSpaceQuota", "1k", "/small")
    fails(project, f"{hdfs.url}/small", "quota is used up")
    hdfs("admin", "-safemode", "enter")
    try:
        fails(project, f"{hdfs.url}/safe", "in safe mode")
    finally:
        hdfs("admin", "-safemode", "leave")


def test_a_slow_transfer_that_still_moves_is_not_cut_off(hdfs, monkeypatch):
    """The file fits in the client's buffer, and takes two deadlines to cross the link."""
    deadline, bytes_per_second = 6, 300_000
    monkeypatch.setattr("verl_assets.storage.hdfs.DEADLINE_SECONDS", deadline)
    content = os.urandom(2 * deadline * bytes_per_second)
    with hdfs.behind_slow_link(bytes_per_second) as (url, carried):
        open_store(f"{url}/slow").write("file", [content])
    assert sum(carried) > len(content)
    assert b"".join(open_store(f"{hdfs.url}/slow").read("file")) == content


def hadoop_conf(project, settings):
    body = "".join(
        f"<property><name>{k}</name><value>{v}</value></property>" for k, v in settings.items()
    )
    return str(project.write("conf/hdfs-site.xml", f"<configuration>{body}</configuration>").parent)


@pytest.mark.parametrize("first", ["refusing", "silent"])
def test_an_ha_name_from_hadoop_conf_dir_fails_over(project, hdfs, first):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        port = mute.getsockname()[1] if first == "silent" else free_port()
        settings = {
            "dfs.nameservices": "my-cluster",
            "dfs.ha.namenodes.my-cluster": "dead,live",
            "dfs.namenode.rpc-address.my-cluster.dead": f"127.0.0.1:{port}",
            "dfs.namenode.rpc-address.my-cluster.live": hdfs.url.removeprefix("hdfs://"),
        }
        url, conf = f"hdfs://my-cluster/{first}", hadoop_conf(project, settings)
        project.spawn("build", "demo", "--hdfs_dir", url, HADOOP_CONF_DIR=conf)
    published = faults.assert_finished(open_store(f"{hdfs.url}/{first}"))
    assert published["version"] == project.manifest("demo")["version"]


def test_two_users_share_a_folder_if_their_umask_allows(project, hdfs):
    hdfs("dfs", "-mkdir", "/team")
    hdfs("dfs", "-chmod", "777", "/team")
    conf = hadoop_conf(project, {"fs.permissions.umask-mode": "000"})
    for limit, user in enumerate(("first", "second"), 1):
        options = "--out", f"{hdfs.url}/team", "--limit", limit
        project.spawn("build", "demo", *options, HADOOP_CONF_DIR=conf, HADOOP_USER_NAME=user)
    assert len(open_store(f"{hdfs.url}/team/demo").items("versions")) == 2


def test_a_waiting_build_says_who_holds_the_lock(project, root):
    with open_store(f"{root}/demo").lock():
        build = project.start("verl-assets", "build", "demo", "--out", root)
        assert f"locked by process {os.getpid()} on" in build.stdout.readline()
    assert build.communicate(timeout=60) and build.returncode == 0


def test_renewal_goes_on_after_one_fails(s3, monkeypatch):
    attempts = []

    def flaky(url):
        attempts.append(url)
        if len(attempts) == 1:
            raise faults.DataError("an outage")
        return open_store(url)

    monkeypatch.setattr(lease, "RENEW_SECONDS", 0.1)
    monkeypatch.setattr(lease, "open_store", flaky)
    with (store := open_store(f"{s3}/renewed")).lock() as confirm:
        [claim] = store.items(lease.FOLDER)
        eventually(lambda: store.items(lease.FOLDER)[0].modified > claim.modified, 30)
        confirm()


def test_s3s_slowdown_is_retried_as_the_user_has_set(project, s3):
    project.run("build", "demo", "--out", s3)
    refusals, endpoint = [503, 503], os.environ["AWS_ENDPOINT_URL"]

    class Throttling(BaseHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def do_GET(self):
            if refusals:
                status, body = refusals.pop(), b"<Error><Code>SlowDown</Code></Error>"
            else:
                answer = requests.get(endpoint + self.path, headers=dict(self.headers), timeout=9)
                status, body = answer.status_code, answer.content
            self.send_response(status)
            self.send_header("Content-Length", len(body))
            self.end_headers()
            self.wfile.write(body)

    with serving(Throttling) as url:
        command = "versions", "demo", "--out", s3
        project.spawn(*command, AWS_ENDPOINT_URL=url)
        assert not refusals
        refusals.append(503)
        output = project.spawn(*command, status=1, AWS_ENDPOINT_URL=url, AWS_MAX_ATTEMPTS="1")
        assert "SlowDown" in output


def test_clips_are_published_and_pruned_with_their_version(project, root):
    for pitch in (440, 880):
        sound = project.write("a.wav", clips.tone(pitch))
        project.recipe([{"question": "<audio>Hz?", "answer": pitch, "a": "a.wav"}], audios="a")
        project.run("build", "mine", "--out", root)
    project.run("prune", "mine", "--out", root, "--keep", 1, "--yes")
    [path] = va.read(f"{root}/mine").to_arrow()["audios"][0].as_py()
    folder, _, name = path.rpartition("/")
    assert open_store(folder).sha256(name) == sha256(sound)
    assert len(open_store(f"{root}/mine").items("versions")) == 1
