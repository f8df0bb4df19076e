"""The libraries of the `bridge` extra, loaded when first needed."""

import importlib
from typing import Any

from cuqa_jax.errors import CuqaError


def library(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise CuqaError(f"This needs {name}. Install the bridge extra: pip install '.[bridge]'") from error
