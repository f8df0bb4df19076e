"""The frozen LLM: any function from prompts to texts, with its calls batched, cached and counted."""

import concurrent.futures
import contextlib
import json
import logging
import os
import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from cuqa_jax import progress
from cuqa_jax.caches import cache_root
from cuqa_jax.errors import CuqaError, InputError
from cuqa_jax.store import disk

Generate = Callable[[list[str]], Sequence[str]]

_log = logging.getLogger(__name__)


class LLMError(CuqaError):
    """The LLM failed. The replies that came before are kept."""


class BudgetError(LLMError):
    """The run has sent as many prompts as it may."""


class LLM:
    """Answers each prompt once, and from its cache ever after.

    Args:
        name: Stands for the model and its decoding settings in the disk cache, so change it when they change.
            Without one, replies are remembered only in memory.
        budget: The most prompts to send. Cached ones are free.
        cache: An SQLite file, if not the user's own cache. It holds hashes of prompts, and replies.
        workers: How many batches may be under way at once.
        empty_retries: How often an empty reply is asked for again. Above 0, none is kept on disk.

    Attributes:
        calls: How many prompts have been sent.
    """

    def __init__(
        self,
        generate: Generate,
        name: str | None = None,
        *,
        budget: int | None = None,
        cache: str | os.PathLike[str] | None = None,
        batch_size: int = 32,
        workers: int = 1,
        empty_retries: int = 0,
    ) -> None:
        if cache is not None and name is None:
            raise InputError("An LLM needs a name to be cached on disk.")
        if min(batch_size, workers) < 1:
            raise InputError("An LLM needs at least one worker and one prompt in a batch.")
        self.name, self.budget, self.calls = name, budget, 0
        self._generate, self._batch_size, self._workers = generate, batch_size, workers
        self._empty_retries, self._lock = empty_retries, threading.Lock()
        self._replies: dict[str, str] = {}
        self._file = None if name is None else Path(cache or cache_root() / "llm.sqlite").expanduser()
        if self._file:
            with self._database() as database:
                database.execute("CREATE TABLE IF NOT EXISTS replies (key TEXT PRIMARY KEY, reply BLOB)")

    def __call__(self, prompts: Sequence[str]) -> list[str]:
        keys = {prompt: self._key(prompt) for prompt in prompts}
        self._recall([key for key in keys.values() if key not in self._replies])
        # Prompts of like length share a batch, so that a local model pads little.
        waiting = sorted((prompt for prompt, key in keys.items() if key not in self._replies), key=len)
        for _ in range(1 + self._empty_retries):
            self._pay_for(waiting)
            waiting = [prompt for prompt in waiting if not self._replies[keys[prompt]]]
        if waiting and self._empty_retries:
            _log.warning("The LLM's reply to %d prompts stayed empty. They score 0.", len(waiting))
        return [self._replies[keys[prompt]] for prompt in prompts]

    def _key(self, prompt: str) -> str:
        return disk.digest(json.dumps([self.name, prompt]).encode())

    @contextlib.contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        try:
            with contextlib.closing(sqlite3.connect(str(self._file), timeout=60)) as database, database:
                yield database
        except sqlite3.Error as error:
            raise LLMError(f"The LLM's cache {self._file} cannot be used: {error}.") from error

    def _recall(self, keys: list[str]) -> None:
        if self._file and keys:
            with self._database() as database:
                query = "SELECT key, reply FROM replies WHERE key IN (SELECT value FROM json_each(?))"
                self._replies.update(database.execute(query, [json.dumps(keys)]))

    def _pay_for(self, prompts: list[str]) -> None:
        paid = prompts if self.budget is None else prompts[: max(self.budget - self.calls, 0)]
        batches = [paid[at : at + self._batch_size] for at in range(0, len(paid), self._batch_size)]
        pool = concurrent.futures.ThreadPoolExecutor(self._workers)
        try:
            with progress.bar("LLM", len(paid), "prompts") as bar:
                for count in (pool.map if self._workers > 1 else map)(self._send, batches):
                    bar.update(count)
        finally:
            pool.shutdown(cancel_futures=True)  # waits for the batches under way, which are paid for
        if len(paid) < len(prompts):
            kept = " The replies are cached, so the same command goes on from here." * bool(self._file)
            raise BudgetError(
                f"The budget of {self.budget:,} LLM calls is spent, "
                f"and at least {len(prompts) - len(paid):,} more are needed.{kept}"
            )

    def _send(self, prompts: list[str]) -> int:
        with self._lock:
            self.calls += len(prompts)
        replies = list(self._generate(prompts))
        if len(replies) != len(prompts) or not all(isinstance(reply, str) for reply in replies):
            raise LLMError(f"The LLM must return one text for each of its {len(prompts)} prompts.")
        # JSON can hold half a surrogate pair, which SQLite and terminals cannot.
        texts = [reply.encode(errors="replace").decode().strip() for reply in replies]
        found = dict(zip(map(self._key, prompts), texts, strict=True))
        with self._lock:
            self._replies |= found
            if self._file:
                kept = [pair for pair in found.items() if pair[1] or not self._empty_retries]
                with self._database() as database:
                    database.executemany("INSERT OR REPLACE INTO replies VALUES (?, ?)", kept)
        return len(prompts)
