"""Post-training from files to a model folder."""

import dataclasses
import os
from typing import Any

import numpy as np

from cuqa_jax import hosts
from cuqa_jax.config_files import Config, read_config
from cuqa_jax.data.reading import Source
from cuqa_jax.data.texts import read_texts
from cuqa_jax.errors import InputError
from cuqa_jax.model.backbone import Backbone, precision
from cuqa_jax.posttraining import adapting, plots
from cuqa_jax.posttraining.corruption import Corpus
from cuqa_jax.posttraining.settings import Settings
from cuqa_jax.store import disk
from cuqa_jax.training import importance, outputs
from cuqa_jax.training.recording import recording
from cuqa_jax.training.soft_masking import require_fit

HEAT_MAP = "importance.png"

_SCORED_TRAINING_WINDOWS = 16


@dataclasses.dataclass(frozen=True)
class PostTraining:
    """A finished run.

    Attributes:
        tokens: The size of the text.
        inherited: Whether the importance came with the model, from earlier domains.
        mean_importance: Of the units, as this run used it.
        losses: From the start of the run to its end: on a sample of the `training` text, and on the
            `held_out` and `general` text if there was any.
    """

    out: str
    steps: int
    tokens: int
    inherited: bool
    mean_importance: float
    losses: dict[str, list[float]]


def posttrain(
    model: str | os.PathLike[str],
    *text: Source,
    out: str | os.PathLike[str],
    held_out: Source | None = None,
    general: Source | None = None,
    config: Config = None,
    metrics: str | os.PathLike[str] | None = None,
    dtype: str = "auto",
    model_shards: int = 1,
    **options: Any,
) -> PostTraining:
    """Trains all of `model` on `text`, sparing its important units. Calling it again resumes the run.

    Args:
        text: Each is a path, a TFDS name, or an iterable of strings.
        out: A new folder for the model, its importance and their heat map.
        held_out: More of the domain's text, only to be scored.
        general: Text from outside the domain, only to be scored.
        config: A TOML file, or fields of `Settings` such as `{"steps": 500}`.
        options: As for `read_texts`.
    """
    settings, dtype = Settings().override(read_config(config)), precision(dtype)
    if settings.contrast and not settings.dropout:
        raise InputError("The contrastive term compares two dropout passes, so dropout cannot be 0.")
    outputs.require_new(out)
    texts = {"training": [line for source in text for line in read_texts(source, **options)]}
    for name, source in (("held_out", held_out), ("general", general)):
        if source is not None:
            texts[name] = read_texts(source, **options)
    backbone = Backbone.load(model, "float32", model_shards=model_shards)
    corpora = {name: Corpus.of(backbone, texts.pop(name), settings.length) for name in list(texts)}
    corpus, inherited = corpora["training"], importance.load(backbone.folder)
    if inherited is not None:
        require_fit(inherited, backbone.model)
    scored = {
        name: own.sample(_SCORED_TRAINING_WINDOWS if own is corpus else len(own), 0)
        for name, own in corpora.items()
    }
    arrays = {name: own.tokens for name, own in corpora.items()} | (inherited or {})
    identity = (
        settings,
        dtype,
        backbone.fingerprint,
        {k: disk.digest(v.tobytes()) for k, v in arrays.items()},
    )
    with (
        outputs.drafting(out, identity) as draft,
        recording(metrics) as record,
    ):
        units = inherited or adapting.measure(backbone.model, corpus, settings, dtype)
        trained, curve = adapting.adapt(
            backbone.model, corpus, units, settings, dtype, scored, draft.snapshots(), record
        )
        learned = adapting.measure(trained, corpus, settings, dtype, importance.cross_entropy)
        kept = importance.accumulated(units, learned)
        draft.write_model(trained, backbone.folder)
        importance.save(kept, draft.folder)
        if not hosts.number():
            plots.heat_map(kept, draft.folder / HEAT_MAP)
    mean = float(np.concatenate([values.ravel() for values in units.values()]).mean())
    steps = int(curve.pop("step")[-1])
    return PostTraining(os.fspath(out), steps, len(corpus.tokens), inherited is not None, mean, curve)
