"""The bridge's settings. A trained bridge keeps the ones that made it."""

import dataclasses
from typing import Literal

from cuqa_jax.checked import Checked, within
from cuqa_jax.config_files import Config, read_config
from cuqa_jax.errors import InputError

MAX_CANDIDATES = 20
RETRIEVED = 5


@dataclasses.dataclass(frozen=True)
class Supervised:
    """`hint` is the share of a passage's point-wise label that comes from holding an answer word for word."""

    epochs: int = within(2, 0)
    rate: float = within(1e-4, 0, 1)
    hint: float = within(0.5, 0, 1)


@dataclasses.dataclass(frozen=True)
class Reinforcement:
    """The policy-gradient stage.

    Attributes:
        samples: How many sequences are drawn for a question.
        token_cost: What 1,000 prompt tokens take off the reward.
        entropy: The weight of the policy's entropy, which keeps it exploring.
        reserved: The share of the questions that this stage keeps for itself. At 0, both stages see all.
    """

    epochs: int = within(3, 0)
    rate: float = within(1e-4, 0, 1)
    samples: int = within(8, 2, 64)
    token_cost: float = within(0.1, 0)
    entropy: float = within(0.01, 0)
    reserved: float = within(0.0, 0, 0.9)


@dataclasses.dataclass(frozen=True)
class Settings(Checked):
    """How a bridge reads, learns and is scored.

    Attributes:
        model: The T5 that becomes the bridge.
        candidates: Passages for a question. 0 is all that the data has, or five from a corpus.
        input_tokens: The bridge's input for one question, of which each candidate gets an equal share.
        pointwise: Whether candidates are encoded apart and scored one by one. False is the talk's plain T5.
        batch_size: Questions in a training step.
        accumulation: Passes in a step. 0 is one on an accelerator, and one for two questions on a CPU.
        top_k_questions: How many training questions choose the best fixed top-k.
        orders: How many orders of the candidates measure the preference gap.
    """

    model: str = "google/flan-t5-small"
    prompt: str = "Answer the question in a few words.\n\n{passages}\n\nQuestion: {question}\nAnswer:"
    reward: Literal["exact_match", "f1", "bleu"] = "exact_match"
    candidates: int = within(0, 0, MAX_CANDIDATES)
    input_tokens: int = within(1024, 64, 8192)
    pointwise: bool = True
    batch_size: int = within(16, 1)
    accumulation: int = within(0, 0)
    top_k_questions: int = within(500, 1)
    orders: int = within(3, 2, MAX_CANDIDATES)
    seed: int = within(0, 0)
    supervised: Supervised = Supervised()
    reinforcement: Reinforcement = Reinforcement()

    def configured(self, config: Config) -> "Settings":
        """A copy changed by a TOML file or a mapping."""
        settings = self.override(read_config(config))
        if "{passages}" not in settings.prompt or "{question}" not in settings.prompt:
            raise InputError("prompt must hold both {passages} and {question}.")
        return settings
