"""The per-user cache of compiled programs and other data that can be made again."""

import os
from pathlib import Path

from cuqa_jax.errors import InputError


def cache_root() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cuqa_jax"
    root = Path(os.environ.get("CUQA_CACHE") or default)
    try:
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"The cache {root} cannot be made: {error.strerror}. Set CUQA_CACHE to another folder."
        ) from error
    return root


def keep_compiled_programs() -> None:
    """Turns on JAX's disk cache, unless the caller has set one up."""
    import jax

    # Of several hosts only the first would fill it, and on CPUs its cached programs can hang the others.
    if jax.config.values["jax_compilation_cache_dir"] is None and jax.process_count() == 1:
        jax.config.update("jax_compilation_cache_dir", str(cache_root() / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)
