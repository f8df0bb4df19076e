"""The work that the accelerator benchmark gives to both trainers: the paper's recipe on random tokens."""

import random
import time
from collections.abc import Callable

QUESTION_TOKENS, ANSWER_TOKENS, BATCH_ROWS = 16, 5, 64
_SECONDS = 10.0


def sequences(count: int, length: int) -> list[list[int]]:
    draw = random.Random(length)
    return [[draw.randrange(3, 32000) for _ in range(length - 1)] + [1] for _ in range(count)]


def per_second(work: Callable[[], int]) -> float:
    """The rate of `work`, which returns how many rows it finished, after a first call that compiles."""
    work()
    rows, started = 0, time.perf_counter()
    while time.perf_counter() - started < _SECONDS:
        rows += work()
    return round(rows / (time.perf_counter() - started), 1)


def scale(on_accelerator: bool) -> int:
    """How many batches each timed call takes."""
    return 16 if on_accelerator else 1
