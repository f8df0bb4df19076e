"""Writes an experiment's results as JSON, as Markdown and as a plot."""

from pathlib import Path
from typing import Any
from urllib.parse import quote

from cuqa_jax.experiments import plots, tables
from cuqa_jax.experiments.plans import Plan
from cuqa_jax.experiments.resuming import write_json
from cuqa_jax.metrics import forgets_per_update


def _totals(result: dict[str, Any]) -> dict[str, tuple[int, int]]:
    """The right answers and rows of each set, after the last phase."""
    totals = {}
    for kind in "KP":
        source, *targets = result["phases"][-1][kind]
        for side, counts in (("s", [source]), ("t", targets)):
            totals[f"{kind}_{side}"] = (sum(c["right"] for c in counts), sum(c["rows"] for c in counts))
    return totals


def _scores(result: dict[str, Any], base: dict[str, Any]) -> dict[str, float | None]:
    before, after = _totals(base), _totals(result)
    forgetting = forgets_per_update(*((before[name][0], after[name][0]) for name in ("K_s", "K_t")))
    return {name: right / rows for name, (right, rows) in after.items()} | {"F/U": forgetting}


def write(stem: Path, plan: Plan, results: list[dict[str, Any]]) -> Path:
    settings = plan.settings
    for result in results:
        base = next(other for other in results if other["kind"] == "base" and other["data"] == result["data"])
        result["scores"] = _scores(result, base)
    json_file, markdown, picture = (
        stem.with_name(f"{stem.name}.{suffix}") for suffix in ("json", "md", "png")
    )
    write_json(json_file, {"settings": settings.flat(), "files": plan.files, "results": results})
    title = settings.title or plan.name
    plots.draw(settings.report, results, title, picture)
    rows = ", ".join(
        f"{name} {rows:,}"
        for name, (_, rows) in sorted(_totals(max(results, key=lambda r: _totals(r)["K_t"][1])).items())
    )
    hardware = "; ".join(sorted({f"{result['devices']} in {result['dtype']}" for result in results}))
    lines = [
        f"# {title}",
        f"{settings.model}, seed {settings.seed}, on {hardware}. Rows: {rows}.",
        "Scores are exact match in percent. The paper's, for T5-large, are in brackets.",
        tables.render(settings.report, results, settings.published),
        f"![{title}]({quote(picture.name)})",
    ]
    markdown.write_text("\n\n".join(lines) + "\n", encoding="utf-8")
    return markdown
