"""Each report's plot."""

from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from cuqa_jax.experiments.tables import Results, name_of, shape_of, target_rows

_SIDES = ("Source", "Target")


def _curve(phase: dict[str, Any], sample: int, epochs: int) -> tuple[np.ndarray, np.ndarray]:
    """Development accuracy by epoch. A method without epochs is a level line."""
    points = phase["curve"] or dict.fromkeys((0, epochs), phase["dev"])
    return np.array(list(map(int, points))), 100 * np.array([row[1 + sample] for row in points.values()])


def _epochs(results: Results) -> int:
    return max(
        [1, *(int(epoch) for result in results for phase in result["phases"] for epoch in phase["curve"])]
    )


def _panels(figure: Figure, rows: int, columns: int) -> Any:
    figure.set_size_inches(3.4 * columns + 2.6, 2.9 * rows + 0.5)
    return figure.subplots(rows, columns, sharey=True, squeeze=False)


def _over_epochs(figure: Figure, results: Results) -> None:
    """Figure 3, and with several sizes of the target Figure 5."""
    sizes, names = sorted({target_rows(r) for r in results}), list(dict.fromkeys(map(name_of, results)))
    panels = _panels(figure, 2, len(sizes)) if len(sizes) > 1 else _panels(figure, 1, 2).T
    colors = matplotlib.colormaps["tab10" if len(names) <= 10 else "tab20"]
    for result in results:
        phase, size = result["phases"][0], target_rows(result)
        for side, panel in enumerate(panels[:, sizes.index(size)]):
            color = colors(names.index(name_of(result)) % colors.N)
            line = "-" if phase["curve"] else "--"
            panel.plot(*_curve(phase, side, _epochs(results)), line, color=color, label=name_of(result))
            panel.set(title=f"{_SIDES[side]} paraphrases, {size:,} new rows", xlabel="Epoch")
    figure.supylabel("Development accuracy (%)", fontsize="medium")


def _over_phases(figure: Figure, results: Results) -> None:
    """Figure 4. Each phase's curve stops at the epoch that the next phase starts from."""
    for result, panel in zip(results, _panels(figure, 1, len(results))[0], strict=True):
        phases = result["phases"]
        for sample in range(len(phases) + 1):
            points: list[tuple[float, float]] = []
            for number, phase in enumerate(phases):
                if sample <= number + 1 and not phase["curve"]:
                    points.append((number + 1, 100 * phase["dev"][1 + sample]))
                elif sample <= number + 1:
                    epochs, accuracy = _curve(phase, sample, 1)
                    last = phase["epoch"]
                    points += zip(
                        number + epochs[epochs <= last] / last, accuracy[epochs <= last], strict=True
                    )
            style = "-" if phases[0]["curve"] else "o--"
            panel.plot(*zip(*points, strict=True), style, label=f"Phase {sample}" if sample else "Source")
        panel.set(title=name_of(result), xlabel="Phases learned", xticks=range(len(phases) + 1))
    figure.supylabel("Development accuracy (%)", fontsize="medium")


def _over_ranks(figure: Figure, results: Results) -> None:
    for name, panel in zip(("K_t", "P_t"), _panels(figure, 1, 2)[0], strict=True):
        for placement in dict.fromkeys(shape_of(result)[0] for result in results):
            points = sorted(
                (shape_of(r)[1], 100 * r["scores"][name]) for r in results if shape_of(r)[0] == placement
            )
            panel.plot(*zip(*points, strict=True), "o-", label=placement)
        ranks = sorted({shape_of(result)[1] for result in results})
        panel.set(title=name, xlabel="Rank", xscale="log")
        panel.set_xticks(ranks, map(str, ranks))
        panel.minorticks_off()
    figure.supylabel("Exact match (%)", fontsize="medium")


def _selector_scores(figure: Figure, results: Results) -> None:
    gated = [result for result in results if "scores" in result["phases"][-1]["P"][0]]
    for result, panel in zip(gated, _panels(figure, 1, max(1, len(gated)))[0], strict=False):
        phase = result["phases"][-1]
        for side, sets in zip(_SIDES, (phase["P"][:1], phase["P"][1:]), strict=True):
            counts = np.sum([one["scores"] for one in sets], axis=0)
            panel.stairs(counts, np.linspace(0, 1, len(counts) + 1), fill=True, alpha=0.6, label=side)
        if phase["threshold"] is not None:
            panel.axvline(phase["threshold"], color="black", linestyle=":", label="δ")
        panel.set(title=name_of(result), xlabel="Selector's score")
    figure.supylabel("Paraphrases", fontsize="medium")


_PLOTS = {"rq2": _over_phases, "ablation": _over_ranks, "selector": _selector_scores}


def draw(report: str, results: Results, title: str, path: Path) -> None:
    with matplotlib.rc_context(
        {"text.parse_math": False, "axes.titlesize": "medium", "axes.grid": True, "grid.alpha": 0.3}
    ):
        figure = Figure(layout="constrained")
        _PLOTS.get(report, _over_epochs)(figure, [result for result in results if result["kind"] != "base"])
        lines = {
            label: line
            for panel in figure.axes
            for line, label in zip(*panel.get_legend_handles_labels(), strict=True)
        }
        figure.legend(lines.values(), lines, loc="outside right center", frameon=False, fontsize="small")
        figure.suptitle(title)
        figure.savefig(path, dpi=100)
