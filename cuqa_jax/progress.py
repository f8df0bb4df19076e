"""Progress on standard error, shown only for work that takes a while."""

import io
import logging
import sys
from typing import Any

import tqdm

from cuqa_jax import hosts

_log = logging.getLogger(__name__)


class _LogLines(io.StringIO):
    """Turns a bar's redraws into log lines, for output that is not a terminal."""

    def write(self, text: str) -> int:
        if text.strip():
            _log.info("%s", text.strip())
        return len(text)


def bar(description: str, total: int, unit: str) -> Any:
    terminal = sys.stderr.isatty()
    return tqdm.tqdm(
        desc=description,
        total=total,
        bar_format=f"{{desc}}: {'{bar}' * terminal}{{n_fmt}} of {{total_fmt}} {unit} [{{elapsed}}]",
        file=sys.stderr if terminal else _LogLines(),
        delay=1,
        leave=False,
        position=None if terminal else 0,  # a nested bar would log the codes that move a cursor
        miniters=0,
        mininterval=0.2 if terminal else 5,
        disable=bool(hosts.number()),
    )
