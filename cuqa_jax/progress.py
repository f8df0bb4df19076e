"""Progress bars on standard error, shown only for work that takes a while."""

import logging
import sys
from typing import Any

import tqdm


def bar(description: str, total: int, unit: str) -> Any:
    return tqdm.tqdm(
        desc=description,
        total=total,
        unit=f" {unit}",
        delay=2,
        leave=False,
        mininterval=0.2 if sys.stderr.isatty() else 10,
        disable=not logging.getLogger("cuqa_jax").isEnabledFor(logging.INFO) and not sys.stderr.isatty(),
    )
