"""Times whole processes."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from cuqa_jax.errors import CuqaError


class Timed(NamedTuple):
    seconds: float
    peak_gb: float
    output: str

    @property
    def result(self) -> Any:
        return json.loads(self.output)


def timed(module: str, *arguments: object, env: Mapping[str, str] | None = None) -> Timed:
    """Runs `python -m module` to its end."""
    command = [sys.executable, "-m", module, *map(str, arguments)]
    started = time.perf_counter()
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env={**os.environ, **(env or {})}
    ) as process:
        assert process.stdout is not None
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise CuqaError(f"{' '.join(command)} failed.")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Timed(round(time.perf_counter() - started, 2), round(peak_bytes / 1e9, 2), output)
