"""Writing reward.py: one file that needs neither this package nor the user's originals."""

import pprint
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from verl_assets.recipe.terms import RewardFrame, Term
from verl_assets.scorers.base import Scorer
from verl_assets.shipped.packing import literal, packed
from verl_assets.usercode import UserCode, capture

_HEAD = '''"""This export's reward: `compute_score` for verl, and `trl_reward` for TRL.

verl-assets wrote it. The modules that it uses come first, as text, and the end puts them together.
"""

import os

from verl_assets.shipped.embedded import load_module
'''
_FOLDER = 'FOLDER = os.path.dirname(os.path.abspath(globals().get("__file__", "reward.py")))'
_MARKED = (
    r"\\boxed\s*\{\s*[^\s}]|<answer>\s*[^\s<]|####[ \t*$]*-?[\d.]|####[ \t]*\S[^\n]{0,80}\Z"
    r"|(?i:\banswer\**[ \t]*:)[\s*]*\S|```[^\n`]*\n\s*[^\s`]|<tool_call>"
)
_ANYTHING = r"\S"


@dataclass
class RewardFile:
    """A reward.py in the making. Each method returns a Python expression for use in it."""

    frame: RewardFrame
    package: str = "verl_assets"
    """A package besides ours whose modules go into the file."""
    codes: list[UserCode] = field(default_factory=list)
    """The user's code that it holds."""
    _lines: list[str] = field(default_factory=list)

    def imported(self, module: str, name: str, alias: str = "") -> str:
        line = f"from {module} import {name}{f' as {alias}' if alias else ''}"
        if line not in self._lines:
            self._lines.append(line)
        return alias or name

    def ours(self, module: str, name: str) -> str:
        return self.imported(f"verl_assets.shipped.{module}", name)

    def texts(self, name: str, sources: dict[str, str]) -> str:
        self._lines.append(f"{name} = {literal(sources)}")
        return name

    def own_function(self, reference: str, key: str) -> str:
        code = capture(reference, key)
        self.codes.append(code)
        sources = self.texts(f"SOURCES_{len(self.codes)}", dict(code.sources))
        return f"load_module({sources}, {code.module!r}, FOLDER).{code.name}"

    def by_own_function(self, wrapper: str, reference: str, key: str, reply: str = "") -> str:
        function = self.own_function(reference, key)
        reads = "final" if self.frame.thinking else _part_read([reply, *self.codes[-1].strings])
        return f"{self.ours('graders', wrapper)}({function}, {reads!r})"

    def by_scorer(self, scorer: Scorer) -> str:
        if (grade := type(scorer).grade) is None:
            self.package = scorer.reward_module.partition(".")[0]
            function = self.imported(scorer.reward_module, "compute_score", scorer.name + "_score")
            return f"{self.ours('graders', 'by_function')}({function})"
        if not grade.__module__.startswith("verl_assets."):
            self.package = grade.__module__.partition(".")[0]
        function = self.imported(grade.__module__, grade.__name__, f"grade_{len(self._lines)}")
        arguments = {name: repr(value) for name, value in scorer.arguments().items()}
        for name, reference in scorer.functions().items():
            arguments[name] = self.own_function(reference, f"reward.{name}")
        return (
            f"{self.ours('graders', 'by_scorer')}({function}, {_mapping(arguments)}, "
            f"lowest={scorer.lowest!r}, requires={scorer.requires!r}, folder=FOLDER)"
        )

    def by_verl(self, data_source: str) -> str:
        """One of verl's own scorers, also under a `data_source` that verl would not route to it."""
        default = self.imported("verl.utils.reward_score", "default_compute_score")
        function = f"{self.ours('delegate', 'delegate')}({default}, {data_source!r})"
        return f"{self.ours('graders', 'by_function')}({function})"

    def by_routes(self, sources: dict[str, str], routes: dict[str, dict[str, Any]]) -> str:
        self.texts("PARTS", sources)
        self._lines.append(f"ROUTES = {pprint.pformat(routes, width=100)}")
        return f"{self.ours('router', 'router')}(PARTS, ROUTES, FOLDER, {self.frame.thinking!r})"

    def text(
        self,
        grading: str,
        markers: Mapping[str, str],
        *,
        thinking: str = "auto",
        is_async: bool = False,
        **settings: object,
    ) -> str:
        """`settings` are further arguments of `Frame`. `thinking` is its default."""
        thinking = self.frame.thinking or thinking
        terms = {
            name: f"({term.weight!r}, {self._term(name, term, markers)})"
            for name, term in self.frame.terms.items()
        }
        given = {"thinking": repr(thinking), **settings, "terms": _mapping(terms)}
        arguments = [grading, *(f"{name}={value}" for name, value in given.items())]
        ending = [
            f"REWARD = {self.ours('frame', 'Frame')}(",
            *(f"    {argument}," for argument in arguments),
            ")",
            f"compute_score = REWARD.compute_score{'_async' * is_async}",
            "compute_score_blocking = REWARD.compute_score",
            "trl_reward = REWARD.trl_reward\n",
        ]
        whole = "\n".join([_HEAD, _FOLDER, *self._lines, "", *ending])
        return packed(whole, f"{self.package}.reward")

    def _term(self, name: str, term: Term, markers: Mapping[str, str]) -> str:
        if term.function:
            key = f"reward.terms.{name}.function"
            return self.by_own_function("term_by_function", term.function, key)
        if name == "length":
            return f"{self.ours('terms', 'length_term')}({term.from_tokens}, {term.to_tokens})"
        if term.pattern:
            return f"{self.ours('terms', 'pattern_term')}({term.pattern!r})"
        thinks = self.frame.thinking != "off"
        return f"{self.ours('terms', 'format_term')}({dict(markers)!r}, needs_thinking={thinks})"


def marker_of(scorer: Scorer, reply: str | None = None) -> str:
    """A pattern for a marked answer. Where the whole reply is the answer, any text is one."""
    lead = (reply or next(iter(scorer.reply_formats), "")).partition("{answer}")[0]
    lead = lead.rpartition("</think>")[2].strip()
    if not lead:
        return _ANYTHING if reply or scorer.reply_formats else _MARKED
    return rf"{re.escape(lead)}\s*\S" if reply else _MARKED


def _part_read(strings: list[str]) -> str:
    """A function that looks for the tags of thinking or of tools must get to see them."""
    if any(re.search(r"tool_(?:call|response)", text) for text in strings):
        return "transcript"
    return "last_turn" if any(re.search(r"</?think|think>", text) for text in strings) else "final"


def _mapping(expressions: Mapping[str, str]) -> str:
    return "{" + ", ".join(f"{name!r}: {value}" for name, value in expressions.items()) + "}"
