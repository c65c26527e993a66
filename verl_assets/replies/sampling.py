"""Asking an endpoint for all the replies that are not stored yet, many at a time."""

import queue
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from verl_assets.errors import DataError
from verl_assets.replies.endpoint import Endpoint, Prompt, RefusedError, SampledPolicy
from verl_assets.replies.files import Reply
from verl_assets.replies.stored import StoredReplies

_MAX_REFUSED_BEFORE_A_REPLY = 50


@dataclass
class Refusals:
    count: int = 0
    first: str = ""


class Sampler:
    """Only the calling thread writes to the store."""

    def __init__(
        self, policy: SampledPolicy, store: StoredReplies, progress: Callable[[int], None]
    ) -> None:
        self._policy, self._options = policy, policy.options
        self._store, self._progress = store, progress
        self._endpoint: Endpoint | None = None
        self._answers: queue.SimpleQueue[tuple[str, list[Reply] | Exception]] = queue.SimpleQueue()
        self._waiting: dict[str, Prompt] = {}
        self._failure: Exception | None = None
        self._refusals = Refusals()
        self._done = 0
        self._has_replies = False

    def sample(self, prompts: Iterable[tuple[str, Prompt]]) -> Refusals:
        """Takes each prompt with the key that its replies are stored under."""
        try:
            for key, prompt in prompts:
                while len(self._waiting) >= self._options.concurrency:
                    self._receive()
                if self._failure:
                    break
                if key in self._waiting:
                    self._count_one()
                else:
                    self._advance(key, prompt)
            # Even after a failure, what is under way has been paid for.
            while self._waiting:
                self._receive()
        finally:
            if self._endpoint:
                self._endpoint.close()
        if self._failure:
            raise self._failure
        if self._refusals.count and not self._has_replies:
            raise self._all_refused()
        return self._refusals

    def _advance(self, key: str, prompt: Prompt) -> None:
        had = self._store.count(key)
        self._has_replies |= had > 0
        if had >= self._options.n:
            self._count_one()
        elif not self._failure:
            self._endpoint = self._endpoint or Endpoint(self._policy)
            self._waiting[key] = prompt
            # A daemon, unlike a pool's thread, does not hold up Ctrl-C while the server stalls.
            arguments = self._endpoint, key, prompt, had
            threading.Thread(target=self._ask, args=arguments, daemon=True).start()

    def _ask(self, endpoint: Endpoint, key: str, prompt: Prompt, had: int) -> None:
        try:
            self._answers.put((key, endpoint.ask(prompt, had)))
        except Exception as error:
            self._answers.put((key, error))

    def _receive(self) -> None:
        key, answer = self._answers.get()
        prompt = self._waiting.pop(key)
        if isinstance(answer, RefusedError):
            self._refusals.count += 1
            self._refusals.first = self._refusals.first or str(answer)
            self._count_one()
            if self._refusals.count >= _MAX_REFUSED_BEFORE_A_REPLY and not self._has_replies:
                self._failure = self._failure or self._all_refused()
        elif isinstance(answer, Exception):
            self._failure = self._failure or answer
        else:
            assert self._endpoint
            self._store.add(key, answer, not self._endpoint.takes_verls_sampling)
            self._advance(key, prompt)

    def _count_one(self) -> None:
        self._done += 1
        self._progress(self._done)

    def _all_refused(self) -> DataError:
        return DataError(f"{self._options.endpoint} refused every prompt: {self._refusals.first}")
