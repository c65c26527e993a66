"""A reward function of your own, made callable as verl calls it: by keyword, from threads."""

import asyncio
import functools
import inspect
import os
import threading
from collections.abc import Callable
from typing import Any

_ARGUMENTS = ("data_source", "solution_str", "ground_truth", "extra_info")
_STARTING = threading.Lock()


class SignatureError(TypeError):
    """The function needs an argument that nobody gives it."""


def with_verls_signature(function: Callable[..., Any]) -> Callable[..., Any]:
    parameters = inspect.signature(function).parameters.values()
    named = [p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters)
    by_position = [p.name for p in named if p.kind is p.POSITIONAL_ONLY]

    @functools.cache
    def plan(given: tuple[str, ...]) -> dict[str, str]:
        chosen = _arguments_for(named, given)
        others = [name for name in given if takes_any and name not in chosen.values()]
        return {**{name: name for name in others}, **chosen}

    def compute_score(
        data_source: str, solution_str: str, ground_truth: Any, extra_info: Any = None, **rest: Any
    ) -> Any:
        values = (data_source, solution_str, ground_truth, extra_info)
        given = {**dict(zip(_ARGUMENTS, values, strict=True)), **rest}
        keywords = {name: given[source] for name, source in plan(tuple(given)).items()}
        result = function(*[keywords.pop(n) for n in by_position if n in keywords], **keywords)
        return waited(result)

    return compute_score


def _arguments_for(parameters: list[inspect.Parameter], given: tuple[str, ...]) -> dict[str, str]:
    """Which of the given arguments each parameter gets.

    One with a given name gets that. Other required ones are the reply and the ground truth, or,
    if there are more of them, verl's arguments in verl's order.
    """
    chosen = {p.name: p.name for p in parameters if p.name in given}
    positional = [p.name for p in parameters if p.kind is not p.KEYWORD_ONLY]
    unknown = [p.name for p in parameters if p.default is p.empty and p.name not in chosen]
    free = [name for name in _ARGUMENTS[1:3] if name not in chosen]
    if len(unknown) <= len(free) and set(unknown) <= set(positional):
        return {**dict(zip(unknown, free, strict=False)), **chosen}
    ordered = dict(zip(positional, _ARGUMENTS, strict=False))
    misplaced = any(name != source for name, source in ordered.items() if name in _ARGUMENTS)
    if misplaced or not set(unknown) <= ordered.keys():
        raise SignatureError(
            f"the reward function needs '{unknown[-1]}', and verl gives it only "
            f"{', '.join(_ARGUMENTS)}. Use those names, and give any other parameter a default"
        )
    return {**ordered, **chosen}


def waited(result: Any) -> Any:
    """A function's result, whether or not the function is async.

    All calls share one event loop, since a semaphore or a client belongs to its first.
    """
    if not inspect.isawaitable(result):
        return result

    async def outcome() -> tuple[Any, Any]:
        try:
            return await result, None
        except SystemExit as error:  # it would end the loop, and every later call would hang
            return None, error

    with _STARTING:
        loop = _event_loop(os.getpid())
    value, error = asyncio.run_coroutine_threadsafe(outcome(), loop).result()
    if error:
        raise error
    return value


@functools.cache
def _event_loop(process: int) -> asyncio.AbstractEventLoop:
    """One for each process: its thread does not survive a fork."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop
