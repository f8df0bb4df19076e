"""Settings, and the two presets."""

import dataclasses
from typing import Literal


@dataclasses.dataclass(frozen=True)
class SelectorSettings:
    """How a question finds its fact.

    Attributes:
        method: `verified` rescores candidates to a probability. `cosine` is the paper's top-1 cosine
            of mean-pooled states (Eq. 9).
        threshold: The least score that opens a gate: the paper's δ.
        index: `auto` is ScaNN where it is installed, and exact search elsewhere.
    """

    method: Literal["verified", "cosine"] = "verified"
    threshold: float = 0.5
    index: Literal["auto", "scann", "exact"] = "auto"
