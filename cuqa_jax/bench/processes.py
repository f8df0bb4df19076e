"""Times whole processes."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from cuqa_jax.errors import CuqaError

# A process inherits its parent's peak memory, so a small one in between starts and measures it.
_MEASURE = """
import resource, subprocess, sys, time
started = time.perf_counter()
status = subprocess.call(sys.argv[1:])
print("", time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""


class Timed(NamedTuple):
    seconds: float
    peak_gb: float
    output: str

    @property
    def result(self) -> Any:
        return json.loads(self.output)


def timed(program: str | Path, *arguments: object, env: Mapping[str, str] | None = None) -> Timed:
    """Runs a module or a script to its end."""
    command = [sys.executable, "-m" if isinstance(program, str) else "-P", str(program), *map(str, arguments)]
    run = subprocess.run(
        [sys.executable, "-Sc", _MEASURE, *command],
        stdout=subprocess.PIPE,
        text=True,
        env={**os.environ, **(env or {})},
    )
    if run.returncode:
        raise CuqaError(f"{' '.join(command)} failed.")
    output, seconds, peak = run.stdout.rsplit(" ", 2)
    return Timed(
        round(float(seconds), 2),
        round(int(peak) * (1 if sys.platform == "darwin" else 1024) / 1e9, 2),
        output,
    )
