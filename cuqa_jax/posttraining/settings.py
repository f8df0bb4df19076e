"""The settings of post-training, of end tasks, and of the comparison of masks."""

import dataclasses
from typing import Literal

from cuqa_jax.checked import Checked, within


@dataclasses.dataclass(frozen=True)
class Training(Checked):
    """AdamW, with a rate that rises over the first tenth of the run and then falls to 0.

    Attributes:
        steps: If not 0, the length of the run, in place of `epochs`.
        accumulation: Splits each step into this many passes, to save memory.
        rematerialize: Computes each block again in the backward pass, to save memory.
    """

    learning_rate: float = within(1e-3, 1e-12)
    weight_decay: float = within(0.01, 0)
    dropout: float = within(0.1, 0, 0.99)
    batch_size: int = within(16, 1)
    epochs: int = within(3, 1)
    steps: int = within(0, 0)
    accumulation: int = within(1, 1, 4096)
    rematerialize: bool = False
    seed: int = within(0, 0, 2**31 - 1)


@dataclasses.dataclass(frozen=True)
class Settings(Training):
    """Post-training.

    Attributes:
        mask: What importance scales: AdamW's `update`, or its `gradient`, as the authors do. `random`
            scales the update by importance shuffled within each layer, as a control.
        length: Tokens in a window of text. T5's own 568 become 512 inputs and 114 targets. It has learned
            to end its output there, so at another length much of the loss is about where to stop.
        contrast: The weight of the contrastive term.
        temperature: The contrastive term's τ.
        importance_batches: How many batches importance is measured on.
        scorings: How often held-out text is scored, at even intervals, after the scoring at the start.
    """

    mask: Literal["update", "gradient", "random", "none"] = "update"
    learning_rate: float = within(3e-4, 1e-12)
    batch_size: int = within(4, 1)
    length: int = within(568, 8, 1024)
    contrast: float = within(0.0, 0)
    temperature: float = within(0.05, 1e-4)
    importance_batches: int = within(16, 1)
    scorings: int = within(1, 1, 1000)


@dataclasses.dataclass(frozen=True)
class Comparison(Checked):
    """Each method is run on each domain.

    Attributes:
        domains: Names from `domains.DOMAINS`, separated by commas.
        methods: `base` for no post-training, and masks, separated by commas.
        split: What is scored. Choose settings on `dev`.
        seeds: How many end-task models are trained for each method.
        posttraining_seeds: How many post-trained models those start from.
        scored_windows: How many windows a loss is measured on.
    """

    domains: str = "pubmed,restaurant"
    methods: str = "base,none,gradient,update,random"
    split: Literal["test", "dev"] = "test"
    seeds: int = within(3, 1)
    posttraining_seeds: int = within(1, 1)
    scored_windows: int = within(64, 1)
    posttraining: Settings = Settings(scorings=5)
    task: Training = Training()
