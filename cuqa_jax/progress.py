"""Progress bars on standard error, shown only for work that takes a while."""

import logging
import sys
from typing import Any

import tqdm

from cuqa_jax import hosts


def bar(description: str, total: int, unit: str) -> Any:
    wanted = sys.stderr.isatty() or logging.getLogger("cuqa_jax").isEnabledFor(logging.INFO)
    return tqdm.tqdm(
        desc=description,
        total=total,
        unit=f" {unit}",
        delay=2,
        leave=False,
        miniters=0,
        mininterval=0.2 if sys.stderr.isatty() else 10,
        disable=bool(hosts.number()) or not wanted,
    )
