"""Turns SIGTERM, which spot machines and schedulers send before they stop a job, into a saved run."""

import contextlib
import signal
import threading
from collections.abc import Iterator

from cuqa_jax import hosts

_notice = threading.Event()


class Preempted(SystemExit):
    """Ends the process as SIGTERM would have, once the run is saved."""

    def __init__(self) -> None:
        super().__init__(128 + signal.SIGTERM)


@contextlib.contextmanager
def deferred() -> Iterator[None]:
    """Holds SIGTERM back until the training loop asks, or else until the block ends."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield  # the signal is the application's to handle
        return
    signal.signal(signal.SIGTERM, lambda *_: _notice.set())
    try:
        yield
        if noticed():
            raise Preempted
    finally:
        _notice.clear()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def noticed() -> bool:
    """Whether any host has had the signal."""
    return bool(hosts.gather(_notice.is_set()).any())
