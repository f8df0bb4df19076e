"""Each report's Markdown table. The paper's figure follows ours in brackets."""

from collections.abc import Iterator, Sequence
from typing import Any

from cuqa_jax.config import PRESETS
from cuqa_jax.experiments import published

Results = list[dict[str, Any]]
Rows = Iterator[Sequence[object]]

_SETS = ("K_s", "P_s", "K_t", "P_t")


def name_of(result: dict[str, Any]) -> str:
    varied = [f"{name.rpartition('.')[2]} {value}" for name, value in result["varied"].items()]
    return ", ".join(
        [result["label"], *(part for part in varied if not part.startswith(("label ", "target_rows ")))]
    )


def target_rows(result: dict[str, Any]) -> int:
    return sum(counts["rows"] for counts in result["phases"][-1]["K"][1:])


def shape_of(result: dict[str, Any]) -> tuple[str, int]:
    settings = PRESETS["paper"].flat() | result["settings"]
    return settings["plugin.placement"], settings["plugin.rank"]


def _beside(ours: float | None, theirs: Sequence[float] = (), digits: int = 1) -> str:
    return ("-" if ours is None else f"{ours:.{digits}f}") + "".join(f" ({x:.{digits}f})" for x in theirs)


def _percent(part: int, whole: int) -> float | None:
    return 100 * part / whole if whole else None


def _scores(result: dict[str, Any], paper: Sequence[float] = ()) -> list[str]:
    cells = [_beside(100 * result["scores"][name], paper[i : i + 1]) for i, name in enumerate(_SETS)]
    return [*cells, _beside(result["scores"]["F/U"], paper[4:], 3)]


def _trained(result: dict[str, Any]) -> str:
    count = sum(phase["parameters"] for phase in result["phases"])
    return f"{count / 1e6:.1f}M" if count else "-"


def _chosen(result: dict[str, Any]) -> list[object]:
    return [
        "-" if (value := result["phases"][-1][name]) is None else value for name in ("epoch", "threshold")
    ]


def _rq1(results: Results, paper: str) -> Rows:
    yield "Method", "Trained", *_SETS, "F/U", "Epoch", "δ"
    for r in results:
        yield name_of(r), _trained(r), *_scores(r, published.TABLE_3[paper].get(r["method"], ())), *_chosen(r)


def _rq2(results: Results, paper: str) -> Rows:
    count = max(len(result["phases"]) for result in results)
    yield "Method", "Set", "Source", *(f"Phase {i + 1}" for i in range(count)), "Largest loss"
    for result in (result for result in results if result["kind"] != "base"):
        base = next(other for other in results if other["kind"] == "base" and other["data"] == result["data"])
        for kind in "KP":
            learned = [base["phases"][0][kind][0], *(phase[kind][-1] for phase in result["phases"])]
            pairs = [
                (100 * first["right"] / first["rows"], 100 * last["right"] / last["rows"])
                for first, last in zip(learned, result["phases"][-1][kind], strict=True)
            ]
            cells = [f"{first:.1f} → {last:.1f}" for first, last in pairs] + ["-"] * (count + 1 - len(pairs))
            yield name_of(result), kind, *cells, _beside(max(first - last for first, last in pairs))


def _rq3(results: Results, paper: str) -> Rows:
    yield "Method", "Target rows", *_SETS, "F/U"
    for result in results:
        yield name_of(result), f"{target_rows(result):,}", *_scores(result)


def _ablation(results: Results, paper: str) -> Rows:
    yield "Placement", "Rank", "Trained", "P_s", "K_t", "P_t", "Epoch", "δ"
    for result in (result for result in results if result["kind"] != "base"):
        theirs = [published.TABLE_4[shape]] if (shape := shape_of(result)) in published.TABLE_4 else []
        cells = _scores(result)[1:3]
        yield (
            *shape,
            _trained(result),
            *cells,
            _beside(100 * result["scores"]["P_t"], theirs),
            *_chosen(result),
        )


def _selector(results: Results, paper: str) -> Rows:
    yield "Method", "Paraphrase of", "Gate", "Count", "Share", "Generated", "Retrieved"
    for result in (result for result in results if "opened" in result["phases"][-1]["P"][0]):
        source, *targets = result["phases"][-1]["P"]
        total = sum(counts["rows"] for counts in (source, *targets))
        for truth, sets in (("source", [source]), ("target", targets)):
            names = ("rows", "right", "opened", "opened_right", "opened_stored_right")
            rows, right, opened, opened_right, stored = (
                sum(counts[name] for counts in sets) for name in names
            )
            for gate, count, rights in (
                ("closed", rows - opened, [right - opened_right]),
                ("open", opened, [opened_right, stored]),
            ):
                theirs = published.TABLES_5_AND_6[truth, gate] if result["method"] == "paper_lora" else ()
                ours = [_percent(count, total), *(_percent(part, count) for part in rights), None][:3]
                yield (
                    name_of(result),
                    truth,
                    gate,
                    count,
                    *(_beside(x, theirs[i : i + 1]) for i, x in enumerate(ours)),
                )


def _search(results: Results, paper: str) -> Rows:
    yield "Method", "Development: harmonic mean", "Source", "Last target", "Epoch", "δ"
    for result in (result for result in results if result["kind"] != "base"):
        dev = result["phases"][-1]["dev"]
        yield name_of(result), *(_beside(100 * dev[i]) for i in (0, 1, -1)), *_chosen(result)


_TABLES = {
    "rq1": _rq1,
    "rq2": _rq2,
    "rq3": _rq3,
    "ablation": _ablation,
    "selector": _selector,
    "search": _search,
}


def render(report: str, results: Results, paper: str) -> str:
    head, *body = ([str(cell).replace("|", "\\|") for cell in row] for row in _TABLES[report](results, paper))
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *body))
