"""What a manifest says of the reward for each `data_source`, so that a mix can route to it."""

from typing import Literal

import msgspec

Cost = Literal["quick", "slow", "paid"]


class Route(msgspec.Struct, kw_only=True, omit_defaults=True, frozen=True):
    """How an export's reward.py scores the rows of one `data_source`."""

    digest: str
    """Equal for two routes that score alike."""
    part: str = ""
    """In a mix, the part that the rows came from."""
    json: bool = False
    """Whether the ground truth is other than text, so that a mix stores it as JSON."""
    lowest: float = 0.0
    full: float = 1.0
    """The scores of a wrong and of a right reply, before any term."""
    scaled: bool = False
    """Whether a mix has brought the part's score into 0 to 1."""
    terms: dict[str, tuple[float, float]] = {}
    """The least and the most that each term adds to the score."""
    has_acc: bool = False
    """Whether the result's `acc` may say something that its score does not."""
    marker: str = ""
    """The pattern by which a `format` term knows a marked answer."""
    cost: Cost = "quick"
    counts_tokens: bool = False
    needs: dict[str, str] = {}
    """The `reward_kwargs` that only the user can give, each with what it is."""
    variables: dict[str, str] = {}
    """The same for environment variables."""

    @property
    def span(self) -> tuple[float, float]:
        """The least and the most that a reply can score."""
        least, most = (sum(ends[at] for ends in self.terms.values()) for at in (0, 1))
        return self.lowest + least, self.full + most


class PinnedRoute(msgspec.Struct):
    """A part's route, with the code and the files that it leads to."""

    route: Route
    source: str
    """The text of a reward.py."""
    files: dict[str, str]
    """The local path of each file that lay beside it."""
    requires: list[str]
