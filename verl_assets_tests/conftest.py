import ipaddress
import os
import socket

import hypothesis
import pytest

from verl_assets_tests.places import OFFLINE

# Before any library reads them. Child processes inherit them.
for _name in [n for n in os.environ if n.startswith(("VERL_ASSETS_", "AWS_"))]:
    if not _name.startswith("VERL_ASSETS_TEST_"):
        del os.environ[_name]
for _name in ("DAGSTER_HOME", "RAY_ADDRESS", "HADOOP_CONF_DIR", "HF_TOKEN"):
    os.environ.pop(_name, None)
os.environ.update(OFFLINE)

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    resolve = socket.getaddrinfo

    def guarded(host, *args, **kwargs):
        if host != "localhost" and not ipaddress.ip_address(host).is_loopback:
            raise AssertionError(f"a test tried to reach {host}")
        return resolve(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)


@pytest.fixture
def project(tmp_path, monkeypatch):
    from verl_assets_tests.project import Project

    monkeypatch.chdir(tmp_path)
    return Project(tmp_path)
