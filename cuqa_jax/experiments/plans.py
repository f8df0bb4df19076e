"""Reads an experiment's configuration."""

import dataclasses
import itertools
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

from cuqa_jax.checked import Checked, flatten, within
from cuqa_jax.config import DecodingSettings
from cuqa_jax.config_files import read_config
from cuqa_jax.errors import InputError
from cuqa_jax.methods.finetuning import FinetuneSettings

FILE_LISTS = ("source", "source_paraphrases", "target", "target_paraphrases")


@dataclasses.dataclass(frozen=True)
class DataSettings:
    """Which rows are used.

    Attributes:
        source_rows: The first so many, or all for 0. So is `target_rows`.
        phases: The target is taught in so many equal updates.
        dev_share: This share of each set of paraphrases, up to `dev_rows`, is for development and not scored.
    """

    source_rows: int = within(0, 0)
    target_rows: int = within(0, 0)
    phases: int = within(1, 1, 16)
    dev_share: float = within(0.3, 0.01, 0.9)
    dev_rows: int = within(1000, 1)


@dataclasses.dataclass(frozen=True)
class ExperimentSettings(Checked):
    """What all of an experiment's runs share.

    Attributes:
        published: Whose figures from the paper stand beside the results.
        train_source: Whether θ_old is `model` fine-tuned on the source with `source`, or `model` itself.
    """

    report: Literal["rq1", "rq2", "rq3", "ablation", "selector", "search"] = "rq1"
    title: str = ""
    published: Literal["zsre", "nq"] = "zsre"
    model: str = ""
    seed: int = within(0, 0, 2**31 - 1)
    train_source: bool = True
    source: FinetuneSettings = dataclasses.field(default_factory=FinetuneSettings)
    data: DataSettings = DataSettings()
    decoding: DecodingSettings = dataclasses.field(default_factory=DecodingSettings)


@dataclasses.dataclass(frozen=True)
class Run:
    """One method with one choice of settings. `varied` are those that its entry in `runs` gave."""

    method: str
    label: str
    kind: str
    settings: dict[str, Any]
    data: DataSettings
    varied: dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Plan:
    name: str
    settings: ExperimentSettings
    files: dict[str, list[str]]
    runs: list[Run]

    def base_run(self, data: DataSettings) -> Run:
        return Run("base", "θ_old", "base", {}, data, {})


def _with_parents(path: Path, seen: tuple[Path, ...] = ()) -> dict[str, Any]:
    if path.resolve() in seen:
        raise InputError(f"{path} extends itself.")
    own = read_config(path)
    parent = own.pop("extends", None)
    return own if parent is None else _with_parents(path.parent / str(parent), (*seen, path.resolve())) | own


def _take(config: dict[str, Any], prefix: str) -> dict[str, Any]:
    return {name.removeprefix(prefix): config.pop(name) for name in list(config) if name.startswith(prefix)}


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _runs(entry: Any, methods: dict[str, Any], settings: ExperimentSettings) -> Iterator[Run]:
    """An entry is a method's name, or a table of `method` and changes. A list gives a run for each value."""
    changes = flatten(entry) if isinstance(entry, Mapping) else {"method": entry}
    for name in _as_list(changes.pop("method", None)):
        defined = _take(dict(methods), f"{name}.")
        if "kind" not in defined:
            known = ", ".join(key.removesuffix(".kind") for key in methods if key.split(".")[1:] == ["kind"])
            raise InputError(
                f"`runs` names {name!r}, but no [methods.{name}] has a `kind`. The methods are: {known}."
            )
        for values in itertools.product(*map(_as_list, changes.values())):
            varied = dict(zip(changes, values, strict=True))
            own = defined | varied
            data = settings.override(
                {f"data.{key}": value for key, value in _take(own, "data.").items()}
            ).data
            yield Run(name, str(own.pop("label", name)), str(own.pop("kind")), own, data, varied)


def read_plan(path: str | os.PathLike[str], changes: Mapping[str, Any]) -> Plan:
    path = Path(path).expanduser()
    config = _with_parents(path) | flatten(changes)
    methods, files, entries = _take(config, "methods."), _take(config, "files."), config.pop("runs", [])
    if isinstance(entries, str):
        entries = entries.split(",")
    if sorted(files) != sorted(FILE_LISTS) or not entries or not config.get("model"):
        raise InputError(
            f"{path} is no experiment: that needs `model`, `runs` and [files] with {', '.join(FILE_LISTS)}."
        )
    settings = ExperimentSettings().override(config)
    runs = [run for entry in entries for run in _runs(entry, methods, settings)]
    return Plan(
        path.stem, settings, {name: list(map(str, _as_list(files[name]))) for name in FILE_LISTS}, runs
    )
