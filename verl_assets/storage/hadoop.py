"""The settings in Hadoop's configuration that hdfs-native does not act on."""

import os
import re
from pathlib import Path
from xml.etree import ElementTree

from verl_assets.errors import DataError

_UMASK = "fs.permissions.umask-mode"
_SHIFTS = {"u": (6,), "g": (3,), "o": (0,), "a": (6, 3, 0)}
_BITS = {"r": 4, "w": 2, "x": 1}


def site_settings() -> dict[str, str]:
    """Read core-site.xml and hdfs-site.xml, from the folder in which the client looks."""
    home = os.environ.get("HADOOP_HOME")
    folder = os.environ.get("HADOOP_CONF_DIR") or (home and f"{home}/etc/hadoop")
    settings = {}
    for file in [Path(folder, f"{name}-site.xml") for name in ("core", "hdfs")] if folder else []:
        try:
            entries = ElementTree.parse(file).iter("property") if file.exists() else []
        except (OSError, ElementTree.ParseError) as error:
            raise DataError(f"Cannot read {file}: {error}.") from error
        for entry in entries:
            settings[entry.findtext("name", "").strip()] = entry.findtext("value", "").strip()
    return settings


def umask(settings: dict[str, str]) -> int:
    """Hadoop takes the bits to clear in octal, or those to allow, as in `u=rwx,g=rx,o=`."""
    text = settings.get(_UMASK, "022")
    if re.fullmatch("[0-7]{1,4}", text):
        return int(text, 8)
    allowed = 0
    for clause in text.split(","):
        if not (found := re.fullmatch(r"([ugoa]*)=([rwx]*)", clause.strip())):
            raise DataError(f"Hadoop's {_UMASK} is '{text}'. Write it in octal, such as 022.")
        for shift in (shift for who in found[1] or "a" for shift in _SHIFTS[who]):
            allowed |= sum(_BITS[bit] for bit in set(found[2])) << shift
    return 0o777 & ~allowed


def namenode_orders(settings: dict[str, str], host: str) -> list[dict[str, str]]:
    """Client settings that put each NameNode of an HA name first in turn."""
    service = host or settings.get("fs.defaultFS", "").removeprefix("hdfs://").strip("/")
    key = f"dfs.ha.namenodes.{service}"
    nodes = re.findall(r"[^,\s]+", settings.get(key, ""))
    return [{key: ",".join(nodes[at:] + nodes[:at])} for at in range(len(nodes))] or [{}]
