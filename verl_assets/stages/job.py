"""All that the stages need to know of a build. It is small, and can be sent to a worker."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from verl_assets.recipe.model import Recipe
from verl_assets.templates.template import Template, condition, field_or_template, template
from verl_assets.templates.typed import templates_in
from verl_assets.usercode import UserCode


@dataclass(frozen=True)
class Job:
    name: str
    recipe: Recipe
    transform: UserCode | None = None
    image_root: str | None = None

    @property
    def extra_info(self) -> dict[str, Any]:
        """The recipe's entries, those that its scorer reads, and the solution if it was cut."""
        reward = self.recipe.reward
        info = {**(reward.rules.extra_info if reward else {}), **self.recipe.extra_info}
        if reward and reward.answer and reward.extract:
            solution = field_or_template(reward.answer)
            kept = [t.lone_field for t in templates_in(info) if t.lone_field]
            if solution.lone_field not in kept:
                info.setdefault("solution", solution.text)
        return info

    def prompt_templates(self) -> list[Template]:
        return [
            field_or_template(turn.messages) if turn.messages else template(turn.content or "")
            for turn in self.recipe.prompt
        ]

    def required_fields(self) -> dict[str, str]:
        """Each top-level field that the recipe reads, and the key that reads it."""
        fields: dict[str, str] = {}
        for key, compiled in self._templates():
            for path in compiled.required:
                fields.setdefault(path, key)
        return fields

    def header_hints(self) -> frozenset[str]:
        names = [name for compiled in self.prompt_templates() for name in compiled.required]
        return frozenset(name.casefold() for name in names)

    def _templates(self) -> Iterator[tuple[str, Template]]:
        recipe, reward, pair = self.recipe, self.recipe.reward, self.recipe.preference
        yield from (("prompt", compiled) for compiled in self.prompt_templates())
        if recipe.source and recipe.source.where:
            yield "source.where", condition(recipe.source.where)
        rate = recipe.curate.pass_rate
        fields: dict[str, list[Any]] = {
            "images": [recipe.images],
            "reward": [reward.answer, reward.solution, reward.choices] if reward else [],
            "sft.response": recipe.sft.response if recipe.sft else [],
            "preference": [pair.chosen, pair.rejected] if pair else [],
            "tools": [recipe.tools],
            "interaction": [recipe.interaction],
            "curate.pass_rate": [rate.field, rate.replies and rate.replies.match] if rate else [],
        }
        for key, texts in fields.items():
            for text in texts:
                found = [field_or_template(text)] if isinstance(text, str) else templates_in(text)
                yield from ((key, compiled) for compiled in found)
        settings = {
            "extra_info": self.extra_info,
            "reward": [reward.style, reward.fields] if reward else None,
            "data_source": recipe.data_source,
            "ability": recipe.ability,
            "agent_name": recipe.agent_name,
        }
        for key, spec in settings.items():
            yield from ((key, compiled) for compiled in templates_in(spec))
