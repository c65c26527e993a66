"""The handle on a published version that the Python API and Dagster's assets hand to users."""

from typing import TYPE_CHECKING

from verl_assets.manifest.published import PublishedVersion
from verl_assets.settings import Settings

if TYPE_CHECKING:
    from verl_assets.trainer.command import Command


class Export(PublishedVersion):
    """A published version, with its rows, its manifest and the command that trains on it."""

    def command(
        self,
        model: str,
        *overrides: str,
        gpus: int = 8,
        nodes: int = 1,
        algorithm: str = "grpo",
        rollout: str = "vllm",
        verl: str | None = None,
    ) -> "Command":
        """What `verl-assets launch --json` prints. Its `str` is the text for a shell."""
        from verl_assets.trainer.launch import LaunchRequest, launch_command

        request = LaunchRequest(
            model=model,
            gpus=gpus,
            nodes=nodes,
            algorithm=algorithm,
            rollout=rollout,
            verl=verl,
            overrides=overrides,
        )
        return launch_command([self.manifest], request, Settings())
