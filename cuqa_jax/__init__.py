"""Keep a closed-book QA model current without making it forget."""

from cuqa_jax.errors import CuqaError, InputError, ModelError, StoreError
from cuqa_jax.qa import QA
from cuqa_jax.results import Answer
from cuqa_jax.serve.feedback import Feedback

__all__ = ["QA", "Answer", "CuqaError", "Feedback", "InputError", "ModelError", "StoreError"]
