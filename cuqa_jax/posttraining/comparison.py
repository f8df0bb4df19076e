"""Runs every method on every domain. Each run is a file, so it resumes, and processes can share it."""

import dataclasses
import functools
import logging
import math
import os
import typing
from collections.abc import Collection, Mapping
from pathlib import Path

import filelock
import jax

from cuqa_jax.config_files import Config, read_config
from cuqa_jax.errors import InputError
from cuqa_jax.model.backbone import Backbone, precision
from cuqa_jax.posttraining import adapting, classifying, domains, plots, summary
from cuqa_jax.posttraining.corruption import Corpus, Windows
from cuqa_jax.posttraining.settings import Comparison, Settings
from cuqa_jax.store import disk
from cuqa_jax.training import outputs, sharing

DEFAULT_MODEL = "google-t5/t5-small"

_METHODS = ("base", *typing.get_args(Settings.__annotations__["mask"]))


@dataclasses.dataclass(frozen=True)
class _Material:
    domain: domains.Domain
    corpus: Corpus
    scored: Mapping[str, Windows]


def _names(listed: str, known: Collection[str], setting: str) -> list[str]:
    names = list(dict.fromkeys(name.strip() for name in listed.split(",")))
    if not set(names) <= set(known):
        raise InputError(f"{setting} must be some of {','.join(known)}, not {listed!r}.")
    return names


def _material(backbone: Backbone, domain: domains.Domain, general: list[str], plan: Comparison) -> _Material:
    length, count = plan.posttraining.length, plan.scored_windows

    def windows(texts: list[str]) -> Windows:
        # A short text is scored under several corruptions, which steadies its loss.
        repeats = math.ceil(count / len(Corpus.of(backbone, texts, length)))
        return Corpus.of(backbone, texts * repeats, length).sample(count, 0)

    scored = {"domain": windows(domain.held_out), "general": windows(general)}
    return _Material(domain, Corpus.of(backbone, domain.text, length), scored)


def _run(
    backbone: Backbone, material: _Material, run: summary.Run, plan: Comparison, dtype: str, out: Path
) -> summary.Run:
    model, tokenizer, units = backbone.model, backbone.tokenizer, None
    if run.method == "base":
        losses = {name: [adapting.mean_loss(model, own, dtype)] for name, own in material.scored.items()}
        curve = {"step": [0.0], **losses}
    else:
        settings = plan.posttraining.override({"mask": run.method, "seed": plan.posttraining.seed + run.seed})
        if settings.mask != "none" or settings.contrast:
            units = adapting.measure(model, material.corpus, settings, dtype)
            if (run.method, run.seed) == ("update", 0):
                plots.heat_map(units, out / f"importance_{run.domain}.png")
        model, curve = adapting.adapt(model, material.corpus, units, settings, dtype, material.scored)
    scores = []
    for seed in range(run.seed, plan.seeds, plan.posttraining_seeds):
        task = plan.task.override({"seed": plan.task.seed + seed})
        tuned = classifying.fit(model, tokenizer, material.domain.task, task, dtype)
        scores.append(classifying.score(tuned, tokenizer, material.domain.held_out_task, dtype))
    return dataclasses.replace(
        run, curve=curve, macro_f1=[s.macro_f1 for s in scores], accuracy=[s.accuracy for s in scores]
    )


def _runs_folder(out: Path, identity: object) -> Path:
    folder = out / f"runs-{disk.digest(repr(identity).encode())[:12]}"
    if (held := list(out.glob("*"))) and folder not in held:
        raise InputError(
            f"{out} holds other files, or a comparison of other data or settings. Name a new folder."
        )
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def compare(
    data_dir: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    model: str | os.PathLike[str] = DEFAULT_MODEL,
    config: Config = None,
    dtype: str = "auto",
    model_shards: int = 1,
) -> list[summary.Row]:
    """Returns a row for each domain and method, and writes `results.json` and plots to `out`.

    Args:
        config: A TOML file, or fields of `Comparison`.
    """
    plan, dtype = Comparison().override(read_config(config)), precision(dtype)
    names, methods = (
        _names(plan.domains, domains.DOMAINS, "domains"),
        _names(plan.methods, _METHODS, "methods"),
    )
    if plan.posttraining_seeds > plan.seeds:
        raise InputError("posttraining_seeds cannot be more than seeds.")
    data, out = Path(data_dir).expanduser(), outputs.local(out)
    loaded = {name: domains.load(data, name, plan.split) for name in names}
    general = domains.general(data, plan.split)
    backbone = Backbone.load(model, "float32", model_shards=model_shards)
    materials = {name: _material(backbone, domain, general, plan) for name, domain in loaded.items()}
    folder = _runs_folder(out, (plan, dtype, backbone.fingerprint, loaded, general))
    paths = {
        folder / f"{name}-{method}-{seed}.json": summary.Run(name, method, seed)
        for seed in range(plan.posttraining_seeds)
        for name in names
        for method in methods
    }

    def make(path: Path, run: summary.Run) -> None:
        logging.getLogger(__name__).info("Running %s.", path.stem)
        sharing.write_json(path, vars(_run(backbone, materials[run.domain], run, plan, dtype, out)))

    records = sharing.share({path: functools.partial(make, path, run) for path, run in paths.items()}, folder)
    runs = [summary.Run(**record) for record in records.values()]
    rows = summary.rows(runs)
    with filelock.FileLock(folder / "results.lock"):
        about = {"device": jax.devices()[0].device_kind, "dtype": dtype, "settings": plan.flat()}
        sharing.write_json(out / "results.json", about | {"rows": [dataclasses.asdict(row) for row in rows]})
        plots.trade_off(runs, out / "losses.png")
    return rows
