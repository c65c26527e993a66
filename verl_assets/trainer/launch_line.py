"""The `verl-assets launch` line that a summary or a page shows, where the model is not known."""

import shlex

from verl_assets.manifest.model import Manifest
from verl_assets.manifest.paths import shipped_code


def launch_line(manifest: Manifest, model: str = "") -> str | None:
    """Return the shell line that launches the version in `manifest.path`.

    `MODEL` and `...` stand for what the user must fill in. The result is None for an export
    that verl has no trainer for.
    """
    if manifest.kind == "preference" or not manifest.parquet_files():
        return None
    # `launch` copies a remote version's code to the local disk, so it does not ask for that.
    asked = [need for need in manifest.needs if need.setting not in shipped_code(manifest)]
    words = ["verl-assets", "launch", manifest.path, "--model", model or "MODEL"]
    return shlex.join([*words, *(f"{need.setting}=..." for need in asked)])
