"""Where the tests find things, and the variables that keep libraries off the network."""

import os
from pathlib import Path

PROJECT = Path(__file__).parents[1]
FIXTURES = Path(__file__).parent / "fixtures"
DATASETS = Path(os.environ.get("VERL_ASSETS_TEST_DATA", PROJECT.parent / "shared"))
DATA = DATASETS / "data"
EXPECTED = DATASETS / "expected"
TRAINER = PROJECT / ".venv-trainer/bin/python"
OLD_READER = PROJECT / ".venv-datasets3/bin/python"
RELEASES = PROJECT / ".verl-releases"
HDFS_CLUSTER = Path(__file__).parent / "tools/hdfs-cluster"
MODEL = PROJECT / ".venv-trainer/model"

OFFLINE = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "DAGSTER_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "HF_UPDATE_DOWNLOAD_COUNTS": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
}
