"""Builds that Dagster's own command starts, against each kind of service."""

import json

import verl_assets as va
from verl_assets_tests.cluster import two_nodes
from verl_assets_tests.project import jsonl, sums
from verl_assets_tests.replies.test_endpoint import server  # noqa: F401
from verl_assets_tests.servers import serving
from verl_assets_tests.sources.hub_server import StandInHub


def materialize(project, options, **variables):
    config = json.dumps({"resources": {"verl_assets": {"config": options}}})
    command = "asset", "materialize", "-m", "verl_assets.definitions", "--config-json", config
    project.spawn(*command, "--select", "*mine/exported", program="dagster", **variables)


def test_from_the_hub_to_hdfs(project, hdfs):
    hub = StandInHub()
    hub.push("someone/sums", {"train.jsonl": jsonl(sums(3))})
    project.recipe(source={"hub": "someone/sums"})
    with serving(hub.handler()) as hub.url:
        variables = {"HF_ENDPOINT": hub.url, "HF_HUB_CACHE": "cache", "HF_HUB_OFFLINE": "0"}
        materialize(project, {"out": f"{hdfs.url}/dagster"}, **variables)
    export = va.read(f"{hdfs.url}/dagster/mine")
    assert (len(export.to_arrow()), export.manifest.source["hub"]) == (3, "someone/sums")


def test_with_sampled_replies_to_s3(project, s3, server):  # noqa: F811
    project.recipe(sums(3), replies=server.keys | {"timeout": 60})
    materialize(project, {"out": s3})
    assert va.read(f"{s3}/mine").manifest.review.rates.paid == 9


def test_on_ray(project):
    project.recipe(sums(3))
    with two_nodes() as (variables, _):
        materialize(project, {"engine": "ray"}, **variables)
    assert project.truths() == ["0", "2", "4"]
