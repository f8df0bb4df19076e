"""Named NumPy arrays in an Orbax checkpoint. They carry no sharding, so any machine can restore them."""

import functools
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from cuqa_jax import hosts


@functools.cache
def _checkpointer() -> Any:
    import orbax.checkpoint as ocp

    # Every host holds whole arrays, so none waits for another.
    alone = ocp.options.MultiprocessingOptions(primary_host=hosts.number(), active_processes={hosts.number()})
    handler = ocp.PyTreeCheckpointHandler(use_compression=False, multiprocessing_options=alone)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)


def save(folder: Path, arrays: Mapping[str, np.ndarray]) -> None:
    if hosts.number():
        folder.mkdir(parents=True)  # only the leader's checkpoints are kept
        return
    try:
        _checkpointer().save(folder.absolute(), dict(arrays))
    except ValueError as error:  # how TensorStore reports a failed write, such as a full disk
        for unfinished in folder.parent.glob(f"{folder.name}.*"):
            shutil.rmtree(unfinished, ignore_errors=True)
        cause = re.search(r"[^:]+(?= \[os_error_code)", str(error))
        raise OSError(f"{folder} could not be written: {cause[0].strip() if cause else error}") from error
    for marker in folder.glob("commit_success.txt"):
        marker.write_bytes(b"")  # Orbax puts the full path there, which a shared store should not carry


def load(folder: Path) -> dict[str, np.ndarray]:
    return _checkpointer().restore(folder.absolute())
