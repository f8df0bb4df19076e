"""Runs an experiment. A run is kept under a hash of what decides it, so experiments share their runs."""

import dataclasses
import functools
import importlib.metadata
import logging
import os
import pkgutil
import platform
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import filelock
import jax

from cuqa_jax.errors import InputError
from cuqa_jax.experiments import knowledge, plugged, reports, scoring, whole_model
from cuqa_jax.experiments.learners import Learner, Setup
from cuqa_jax.experiments.plans import Plan, Run, read_plan
from cuqa_jax.finetuning import finetune
from cuqa_jax.model.backbone import Backbone, precision
from cuqa_jax.store import disk
from cuqa_jax.training import outputs, sharing

_KINDS: dict[str, Callable[[Setup, Mapping[str, Any]], Learner]] = {
    "base": whole_model.Base,
    "finetune": whole_model.FineTuning,
    "gated": plugged.Plugins,
    "ungated": plugged.Ungated,
    "retrieval": plugged.Retrieval,
    "store": plugged.Store,
}
_MARKER = "cuqa_experiments"

_log = logging.getLogger(__name__)


def _learner(run: Run, setup: Setup) -> Learner:
    try:
        if run.kind not in _KINDS and ":" not in run.kind:
            raise InputError(f"its kind must be module:Class, or one of {', '.join(_KINDS)}.")
        try:
            make = _KINDS.get(run.kind) or pkgutil.resolve_name(run.kind)
        except (ImportError, AttributeError, ValueError) as error:
            raise InputError(f"{run.kind} cannot be imported ({error}). Is it on PYTHONPATH?") from error
        return make(setup, run.settings)
    except InputError as error:
        raise InputError(f"Method {run.method}: {error}") from error


def _versions() -> dict[str, str]:
    installed = {d.name.replace("_", "-"): d.version for d in importlib.metadata.distributions()}
    wanted = (
        "cuqa-jax",
        "jax",
        "jaxlib",
        "flax",
        "optax",
        "orbax-checkpoint",
        "numpy",
        "scann",
        "tokenizers",
    )
    return {"python": platform.python_version()} | {
        name: installed[name] for name in wanted if name in installed
    }


def _digest(*parts: object) -> str:
    return disk.digest(repr(parts).encode())[:12]


class _Experiment:
    def __init__(self, plan: Plan, data_dir: Path, out: Path, dtype: str, model_shards: int) -> None:
        settings, self.plan, self.out = plan.settings, plan, out
        self._setup = Setup(
            settings.model, out, settings.decoding, settings.seed, precision(dtype), model_shards
        )
        for run in plan.runs:
            _learner(run, self._setup)
        rows = knowledge.read_files(plan.files, data_dir)
        self._knowledge = {run.data: knowledge.split(rows, run.data) for run in plan.runs}
        self._fingerprint = functools.cache(
            lambda model: Backbone.load(model, self._setup.dtype, model_shards=model_shards).fingerprint
        )
        self._fingerprint(settings.model)

    def _old_model(self, run: Run) -> str:
        settings, setup, taught = self.plan.settings, self._setup, self._knowledge[run.data][0].taught
        if not settings.train_source:
            return settings.model
        config = settings.source.flat() | {"seed": settings.seed}
        name = f"source-{_digest(self._fingerprint(settings.model), setup.dtype, taught, config)}"
        with filelock.FileLock(self.out / "locks" / name):
            if not (folder := self.out / "models" / name).exists():
                _log.info("Training θ_old on the source facts.")
                finetune(
                    settings.model,
                    taught,
                    folder,
                    config=config,
                    dtype=setup.dtype,
                    model_shards=setup.model_shards,
                )
        return os.fspath(folder)

    def _path(self, run: Run) -> Path:
        setup = self._setup
        # Training on a GPU is not repeatable, so a run belongs to θ_old's weights and not to their recipe.
        weights = self._fingerprint(self._old_model(run))
        shared = (weights, self._knowledge[run.data], setup.decoding, setup.seed, setup.dtype)
        return self.out / "runs" / f"{_digest(run.kind, sorted(run.settings.items()), shared)}.json"

    def _make(self, run: Run, path: Path) -> None:
        setup = dataclasses.replace(self._setup, model=self._old_model(run), folder=path.with_suffix(""))
        _log.info("Running %s %s", run.method, " ".join(f"{k}={v}" for k, v in run.varied.items()))
        setup.folder.mkdir(parents=True, exist_ok=True)
        started = time.monotonic()
        phases = scoring.through_phases(_learner(run, setup), *self._knowledge[run.data])
        made = {"seconds": round(time.monotonic() - started), "seed": setup.seed, "versions": _versions()}
        devices = {"devices": f"{jax.device_count()} x {jax.devices()[0].device_kind}", "dtype": setup.dtype}
        sharing.write_json(path, {"run": path.stem, **made, **devices, "phases": phases})
        disk.remove(setup.folder)

    def results(self, runs: Sequence[Run]) -> list[dict[str, Any]]:
        planned = [(self._path(run), run) for run in runs]
        makers = {path: functools.partial(self._make, run, path) for path, run in planned}
        records = sharing.share(makers, self.out / "locks")
        return [dataclasses.asdict(run) | records[path] for path, run in planned]


def run_experiment(
    config: str | os.PathLike[str],
    data_dir: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    changes: Mapping[str, Any] | None = None,
    dtype: str = "auto",
    model_shards: int = 1,
) -> Path:
    """Writes `NAME.json`, `NAME.md` and `NAME.png` in `out` for the file `NAME.toml`, and returns the second.

    Calling it again resumes. Processes that are given the same `out` share the runs among them.
    """
    plan, folder = read_plan(config, changes or {}), outputs.local(out)
    if any(folder.glob("*")) and not (folder / _MARKER).exists():
        raise InputError(f"{out} must be a new folder, or one that holds earlier experiments.")
    experiment = _Experiment(plan, Path(data_dir).expanduser(), folder, dtype, model_shards)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARKER).touch()
    runs = [*map(plan.base_run, dict.fromkeys(run.data for run in plan.runs)), *plan.runs]
    results = experiment.results(runs)
    with filelock.FileLock(folder / "locks" / "reports"):
        return reports.write(folder / plan.name, plan, results)
