"""Keep a closed-book QA model current without making it forget."""

from cuqa_jax.errors import CuqaError, InputError, ModelError, StoreError
from cuqa_jax.qa import QA
from cuqa_jax.results import Answer

__all__ = ["QA", "Answer", "CuqaError", "InputError", "ModelError", "StoreError"]
