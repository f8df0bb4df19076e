"""The heat map of importance, and the trade between domain and general loss."""

import os
from collections.abc import Sequence

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from cuqa_jax.model.probes import Units
from cuqa_jax.posttraining import summary

_KINDS = {
    "heads": "Self-attention heads",
    "cross_heads": "Cross-attention heads",
    "hidden": "Hidden neurons",
    "output": "Output neurons",
}
_METHODS = {
    "none": ("No mask", "#000000", "o"),
    "gradient": ("Gradient mask", "#E69F00", "s"),
    "update": ("Update mask", "#0072B2", "^"),
    "random": ("Random mask", "#CC79A7", "x"),
}


def heat_map(units: Units, path: str | os.PathLike[str]) -> None:
    """A panel for each kind of unit, with a row for each layer."""
    figure = Figure(figsize=(13, 5), layout="constrained")
    grid = [[f"{stack}.{kind}" for kind in _KINDS] for stack in ("encoder", "decoder")]
    mosaic = [[name if name in units else "." for name in row] for row in grid]
    panels = figure.subplot_mosaic(mosaic, width_ratios=[1, 1, 2, 2])  # type: ignore[arg-type]
    for name, panel in panels.items():
        stack, kind = name.split(".")
        image = panel.imshow(units[name], vmin=0, vmax=1, aspect="auto", interpolation="nearest")
        panel.set_title(_KINDS[kind], fontsize=10)
        panel.set(xlabel="Unit", ylabel=f"{stack.title()} layer")
        for axis in (panel.xaxis, panel.yaxis):
            axis.set_major_locator(MaxNLocator(8, integer=True))
    figure.colorbar(image, ax=list(panels.values()), label="Importance (1 is frozen)", pad=0.01)
    figure.savefig(path, dpi=100)


def trade_off(runs: Sequence[summary.Run], path: str | os.PathLike[str]) -> None:
    """Each run's general loss against its domain loss, starting from the base model's."""
    groups = summary.grouped(runs)
    figure = Figure(figsize=(5.5 * len(groups), 4.6), layout="constrained")
    matched = {row.domain: row.matched_loss for row in summary.rows(runs)}
    for number, (domain, methods) in enumerate(groups.items(), 1):
        panel = figure.add_subplot(1, len(groups), number)
        for method, (label, color, marker) in _METHODS.items():
            for run in methods.get(method, ()):
                points = run.curve["domain"], run.curve["general"]
                panel.plot(
                    *points, marker=marker, color=color, ms=3, lw=0.8, label=None if run.seed else label
                )
        if (level := matched[domain]) is not None:
            panel.axvline(level, color="grey", linestyle=":", label="Matched domain loss")
        panel.set(title=domain, xlabel="Held-out domain loss (nats)", ylabel="General loss (nats)")
        panel.invert_xaxis()
    lines = {line.get_label(): line for panel in figure.axes for line in panel.get_legend_handles_labels()[0]}
    if lines:
        figure.legend(handles=list(lines.values()), loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, dpi=100)
