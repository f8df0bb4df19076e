"""From the runs of a comparison to its table."""

import dataclasses
import statistics
from collections.abc import Sequence

import numpy as np

HEADER = (
    "| Domain | Method | Domain loss | General loss | Rise at matched loss | Macro-F1 | Accuracy |",
    "|---|---|---|---|---|---|---|",
)


@dataclasses.dataclass(frozen=True)
class Run:
    """One model: its losses by `step`, on `domain` and `general` text, and its end-task scores."""

    domain: str
    method: str
    seed: int
    curve: dict[str, list[float]] = dataclasses.field(default_factory=dict)
    macro_f1: list[float] = dataclasses.field(default_factory=list)
    accuracy: list[float] = dataclasses.field(default_factory=list)


@dataclasses.dataclass(frozen=True)
class Spread:
    """A mean over seeds, and their sample standard deviation, which one seed lacks."""

    mean: float
    deviation: float | None

    @classmethod
    def of(cls, values: Sequence[float]) -> "Spread":
        return cls(statistics.mean(values), statistics.stdev(values) if len(values) > 1 else None)

    def shown(self, digits: int, scale: int = 1) -> str:
        return " ± ".join(f"{x * scale:.{digits}f}" for x in (self.mean, self.deviation) if x is not None)


@dataclasses.dataclass(frozen=True)
class Row:
    """One method on one domain.

    Attributes:
        matched_loss: The lowest domain loss that every post-training run on the domain reaches, or None
            if some run never improves on the base model.
        rise: How far the general loss has risen when the domain loss first falls to `matched_loss`.
    """

    domain: str
    method: str
    domain_loss: Spread
    general_loss: Spread
    matched_loss: float | None
    rise: Spread | None
    macro_f1: Spread
    accuracy: Spread

    def as_markdown(self) -> str:
        losses = [x.shown(3) if x else "" for x in (self.domain_loss, self.general_loss, self.rise)]
        scores = [x.shown(1, 100) for x in (self.macro_f1, self.accuracy)]
        return f"| {' | '.join([self.domain, self.method, *losses, *scores])} |"


def rise_at(run: Run, domain_loss: float) -> float:
    """Interpolates between the scorings on either side of the first that is as low as `domain_loss`."""
    domain, general = np.array(run.curve["domain"]), np.array(run.curve["general"])
    reached = int(np.argmax(domain <= domain_loss))
    around = [reached, max(reached - 1, 0)]
    return float(np.interp(domain_loss, domain[around], general[around]) - general[0])


def _row(own: Sequence[Run], matched: float | None) -> Row:
    rises = [rise_at(run, matched) for run in own if run.method != "base" and matched is not None]
    return Row(
        own[0].domain,
        own[0].method,
        Spread.of([run.curve["domain"][-1] for run in own]),
        Spread.of([run.curve["general"][-1] for run in own]),
        matched,
        Spread.of(rises) if rises else None,
        Spread.of([score for run in own for score in run.macro_f1]),
        Spread.of([score for run in own for score in run.accuracy]),
    )


def grouped(runs: Sequence[Run]) -> dict[str, dict[str, list[Run]]]:
    """By domain, and then by method."""
    groups: dict[str, dict[str, list[Run]]] = {}
    for run in runs:
        groups.setdefault(run.domain, {}).setdefault(run.method, []).append(run)
    return groups


def rows(runs: Sequence[Run]) -> list[Row]:
    table = []
    for domain, methods in grouped(runs).items():
        curves = [run.curve["domain"] for run in runs if run.domain == domain and run.method != "base"]
        all_improve = curves and all(min(curve) < curve[0] for curve in curves)
        table += [_row(own, max(map(min, curves)) if all_improve else None) for own in methods.values()]
    return table
