"""The bridge model (BGM): learns which retrieved passages to show an LLM whose weights cannot change."""

from cuqa_jax.bridge.endpoint import endpoint_llm
from cuqa_jax.bridge.llm import LLM, BudgetError, LLMError
from cuqa_jax.bridge.local import local_llm
from cuqa_jax.bridge.operations import evaluate, run, search_silver, train
from cuqa_jax.bridge.retrieval import BM25, Dense
from cuqa_jax.bridge.trained import Bridge

__all__ = [
    "BM25",
    "LLM",
    "Bridge",
    "BudgetError",
    "Dense",
    "LLMError",
    "endpoint_llm",
    "evaluate",
    "local_llm",
    "run",
    "search_silver",
    "train",
]
