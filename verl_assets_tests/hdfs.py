"""A real one-node HDFS, for the tests that need one."""

import subprocess

import pytest

from verl_assets_tests.places import HDFS_CLUSTER


class Cluster:
    def __init__(self, folder):
        self.folder = folder
        self.url = self("start").splitlines()[0].partition("=")[2]

    def __call__(self, action, *arguments):
        command = [HDFS_CLUSTER, action, self.folder, *map(str, arguments)]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    def pid(self, daemon):
        return int((self.folder / f"{daemon}.pid").read_text())


@pytest.fixture(scope="session")
def hdfs(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("hdfs"))
    yield cluster
    cluster("stop")
