"""Named NumPy arrays in an Orbax checkpoint. They carry no sharding, so any machine can restore them."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np


@functools.cache
def _checkpointer() -> Any:
    import orbax.checkpoint as ocp

    return ocp.Checkpointer(ocp.PyTreeCheckpointHandler(use_compression=False))


def save(folder: Path, arrays: Mapping[str, np.ndarray]) -> None:
    try:
        _checkpointer().save(folder.absolute(), dict(arrays))
    except ValueError as error:  # how TensorStore reports a failed write, such as a full disk
        raise OSError(f"{folder} could not be written: {str(error).partition(' [')[0]}") from error


def load(folder: Path) -> dict[str, np.ndarray]:
    return _checkpointer().restore(folder.absolute())
