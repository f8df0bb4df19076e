"""Methods without a plug-in: θ_old as it is, and fine-tuning."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax

from cuqa_jax import finetuning
from cuqa_jax.engine import answering
from cuqa_jax.experiments.learners import Development, Learned, Reply, Setup, right
from cuqa_jax.experiments.resuming import kept
from cuqa_jax.facts import group
from cuqa_jax.methods.finetuning import FinetuneSettings
from cuqa_jax.model.t5 import T5
from cuqa_jax.rows import Row
from cuqa_jax.sharding import Layout
from cuqa_jax.training import loop
from cuqa_jax.training.snapshots import Snapshots


class Base:
    def __init__(self, setup: Setup, settings: Mapping[str, Any]) -> None:
        self._setup = setup

    def learn(self, phase: int, rows: list[Row], dev: Development) -> Learned:
        return Learned(0)

    def answer(self, questions: list[str]) -> list[Reply]:
        answers = answering.answer(self._setup.backbone(), None, questions, self._setup.decoding)
        return [Reply(one.answer) for one in answers]


class FineTuning:
    def __init__(self, setup: Setup, settings: Mapping[str, Any]) -> None:
        self._setup = setup
        self._model: T5
        self._settings = FinetuneSettings(seed=setup.seed, until_learned=0.0).override(settings)
        self._settings.optimizer()

    def learn(self, phase: int, rows: list[Row], dev: Development) -> Learned:
        setup, backbone = self._setup, self._setup.backbone("float32")
        backbone = backbone if phase == 1 else dataclasses.replace(backbone, model=self._model)

        def train(snapshots: Snapshots) -> tuple[T5, Learned]:
            model, epoch, curve = finetuning.train(
                backbone,
                group(rows)[0],
                self._settings,
                setup.dtype,
                setup.decoding,
                snapshots,
                lambda answer: dev.measure(right(answer(dev.questions), dev.rows)),
            )
            return model, Learned(sum(weight.size for weight in jax.tree.leaves(model)), epoch, None, curve)

        model, learned = kept(setup.folder / str(phase), backbone.model, train)
        self._model = loop.place(Layout.of(backbone.model), model)
        return learned

    def answer(self, questions: list[str]) -> list[Reply]:
        setup = self._setup
        answer = finetuning.answerer(setup.backbone("float32"), self._model, setup.dtype, setup.decoding)
        return [Reply(text) for text in answer(questions)]
