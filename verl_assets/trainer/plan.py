"""A launch command while it is put together: our settings, the user's, and what is wrong."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from verl_assets.errors import RecipeError
from verl_assets.trainer.overrides import Override, hydra_overrides
from verl_assets.trainer.releases import Release, todays_key


class Obstacle(NamedTuple):
    """A reason why the job would fail. `code` is the rehearsal's name for its kind."""

    code: str
    message: str


@dataclass
class LaunchPlan:
    """All keys are those of the newest verl, until `arguments` spells them for the release."""

    release: Release
    typed: Sequence[Override]
    settings: dict[str, Any] = field(default_factory=dict)
    needs: dict[str, str] = field(default_factory=dict)
    """Each setting that only the user can give, with what it is."""
    obstacles: list[Obstacle] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: dict[str, str] = field(default_factory=dict)
    """Each with the rehearsal's code for the same fault, if it has one."""
    unwritten: tuple[str, ...] = ()
    """Keys that other settings follow from, and that the trainer does not take."""

    @property
    def given(self) -> dict[str, Override]:
        """The user's last word on each key."""
        return {todays_key(each.key): each for each in self.typed if each.sign != "~"}

    @property
    def unmet(self) -> dict[str, str]:
        known = self.given.keys() | {key.lstrip("+") for key in self.settings}
        return {
            key: why
            for key, why in self.needs.items()
            if key.lstrip("+") not in known or self._is_blank(key)
        }

    @property
    def ignored(self) -> dict[str, str]:
        """The user's keys that the release accepts and never reads, with what it does instead."""
        release, ignored = self.release, {}
        for key in (each.key for each in self.typed):
            if release.ignores_old_reward_keys and todays_key(key) != key:
                ignored[key] = f"It reads {todays_key(key)}, so the command has that key instead."
            elif key in release.unread and self.value("trainer.use_v1", True):
                ignored[key] = release.unread[key]
        return ignored

    def value(self, key: str, default: Any = None) -> Any:
        """Return what the job will have: the user's value, or else ours."""
        override = self.given.get(key.lstrip("+"))
        return override.value if override else self.settings.get(key, default)

    def count(self, key: str, default: int = 0) -> int:
        """Return the value of a key from which other settings follow."""
        return self.given_count(key) or self.settings.get(key, default)

    def given_count(self, key: str) -> int:
        """Return the user's value for such a key, or 0 if there is none."""
        if (override := self.given.get(key)) is None or override.value is None:
            return 0
        if type(override.value) is not int or override.value < 1:
            raise RecipeError(
                f"{override} must be a whole number from 1, since other settings follow from it."
            )
        return override.value

    def refuse(self, code: str, message: str) -> None:
        self.obstacles.append(Obstacle(code, message))

    def warn(self, message: str, code: str = "") -> None:
        self.warnings[message] = code

    def require(self, feature: str) -> None:
        if first := self.release.lacks(feature):
            lack = f"verl {self.release.version} lacks {feature}."
            self.refuse("bad_settings", f"{lack} Use verl {first} or later.")

    def arguments(self) -> list[str]:
        """Return Hydra's arguments: ours, and then the user's, each key once."""
        spelled, given = self.release.spelled, self.given
        ours = {
            spelled(key): spelled(value) if str(value).startswith("${") else value
            for key, value in self.settings.items()
            if key.lstrip("+") not in given and key not in self.unwritten
        }
        # Hydra wants a `+` on a key that its configuration lacks, and on no other.
        signs = {key.lstrip("+"): "+" * key.startswith("+") for key in self.settings | self.needs}
        theirs = [
            replace(
                each,
                key=spelled(key),
                sign=signs.get(key, each.sign) if each.sign in ("", "+") else each.sign,
            )
            for each in self.typed
            if (key := todays_key(each.key)) not in self.unwritten
            and (given.get(key) is each or each.sign == "~")
        ]
        return [*hydra_overrides(ours), *map(str, theirs)]

    def _is_blank(self, key: str) -> bool:
        """The three dots of a printed line may have been pasted as they were."""
        override = self.given.get(key.lstrip("+"))
        return bool(override and override.text in ("", "..."))
