"""A writer's lock for object storage, which has no locks: a file that its holder keeps rewriting."""

import contextlib
import itertools
import logging
import threading
import time
import uuid
from collections.abc import Iterator
from typing import Any

from cuqa_jax.errors import StoreError

RENEW_SECONDS = 10.0
# A lease that nobody renews for this many periods has a dead holder. No clocks are compared.
_PERIODS_TO_EXPIRE = 6

_log = logging.getLogger(__name__)


class Lease:
    def __init__(self, files: Any, path: str) -> None:
        self._files, self._path = files, path
        self._holder = uuid.uuid4().hex.encode()

    def _read(self) -> bytes | None:
        try:
            return self._files.cat_file(self._path)
        except FileNotFoundError:
            return None

    def _is_mine(self) -> bool:
        return (self._read() or b"").startswith(self._holder)

    def _acquire(self) -> None:
        seen, unchanged = None, 0
        for attempt in itertools.count():
            current = self._read()
            if current == seen and unchanged >= _PERIODS_TO_EXPIRE:
                with contextlib.suppress(FileNotFoundError):
                    self._files.rm_file(self._path)
                current = None
            if current is None:
                with contextlib.suppress(FileExistsError):
                    self._files.pipe_file(self._path, self._holder, mode="create")
                    return
            if attempt == 0:
                _log.warning("Waiting for another writer of %s to finish, or to prove dead.", self._path)
            seen, unchanged = current, (unchanged + 1 if current == seen else 1)
            time.sleep(RENEW_SECONDS)

    def _renew(self, over: threading.Event) -> None:
        for count in itertools.count():
            if over.wait(RENEW_SECONDS):
                return
            with contextlib.suppress(OSError):  # `require` notices if that costs the lease
                if self._is_mine():
                    self._files.pipe_file(self._path, b"%s %d" % (self._holder, count))

    def require(self) -> None:
        if not self._is_mine():
            raise StoreError(
                f"Another writer took over {self._path} while this one was stalled. Run the command again."
            )

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        self._acquire()
        over = threading.Event()
        renewer = threading.Thread(target=self._renew, args=(over,), daemon=True)
        renewer.start()
        try:
            yield
        finally:
            over.set()
            renewer.join()
            if self._is_mine():
                self._files.rm_file(self._path)
