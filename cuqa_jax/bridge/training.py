"""Makes a bridge: the silver search, supervised training, and then reinforcement learning."""

import dataclasses
import logging
import time
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np

from cuqa_jax import progress, sharding
from cuqa_jax.bridge import courses, silver, trained
from cuqa_jax.bridge.inputs import Symbols, lay_out
from cuqa_jax.bridge.judging import Judge, top
from cuqa_jax.bridge.policy import Policy, Weights, new_head
from cuqa_jax.bridge.settings import Settings
from cuqa_jax.data.passages import Question
from cuqa_jax.errors import InputError
from cuqa_jax.model.backbone import Backbone, precision
from cuqa_jax.store import disk
from cuqa_jax.training import loop, outputs
from cuqa_jax.training.recording import Record

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Trained:
    """`silver_score` is the mean reward of the silver sequences. `llm_calls` leaves out cached prompts."""

    out: str
    questions: int
    silver_score: float | None
    top_k: int
    llm_calls: int
    seconds: float


def fixed_sizes(questions: Sequence[Question]) -> list[int]:
    """The k of each top-k baseline. The last takes every candidate."""
    most = max(len(question.passages) for question in questions)
    return [*(k for k in (1, 2, 3, 4, 5, 10) if k < most), most]


def _best_top_k(questions: Sequence[Question], judge: Judge) -> int:
    sizes = fixed_sizes(questions)
    scores = judge.grouped(questions, [[top(question, k) for k in sizes] for question in questions])
    return sizes[np.mean(scores, axis=0).argmax()]


def _divide(order: np.ndarray, settings: Settings) -> tuple[np.ndarray, np.ndarray]:
    """Each stage's questions. On those that it has imitated, a bridge errs less than it will in use."""
    if not settings.supervised.epochs or not settings.reinforcement.epochs:
        return order[: len(order) * bool(settings.supervised.epochs)], order
    reserved = int(settings.reinforcement.reserved * len(order))
    return order[reserved:], order[:reserved] if reserved else order


def train(
    questions: Sequence[Question],
    judge: Judge,
    out: Path,
    settings: Settings,
    record: Record,
    dtype: str,
    model_shards: int,
) -> Trained:
    started, calls = time.monotonic(), judge.llm.calls
    # Whatever may be refused comes before the LLM is paid.
    if not (most := max(len(question.passages) for question in questions)):
        raise InputError("No question has a passage to choose.")
    if most == 1:
        _log.warning("No question has more than one passage. Give several as a list, or pass --corpus.")
    backbone = Backbone.load(settings.model, "float32", model_shards=model_shards)
    inputs, layout = lay_out(questions, backbone.tokenizer, settings), sharding.Layout.of(backbone.model)
    policy = Policy(Symbols.of(backbone.tokenizer), settings.pointwise, precision(dtype))
    passes = settings.batch_size // (2 * layout.data_shards) if jax.default_backend() == "cpu" else 1
    program = loop.Program(
        courses.Loss(policy), courses.OPTIMIZER, layout, settings.accumulation or max(passes, 1)
    )
    weights = Weights(backbone.model, layout.replicate(new_head(backbone.model)))

    order = np.random.default_rng(settings.seed).permutation(len(questions))
    imitated, reinforced = _divide(order, settings)
    _log.info("Searching for silver sequences, and for the best fixed top-k.")
    taught = [questions[i] for i in imitated]
    found = silver.search(taught, judge)
    if found and not any(one.score for one in found):
        raise InputError(
            f"No choice of passages earned a reward, so there is nothing to learn. To {taught[0].text!r} "
            f"the LLM said {judge.replies([(taught[0], top(taught[0], 1))])[0]!r}. "
            "Check the answers and the prompt, or pass --config.reward=f1."
        )
    top_k = _best_top_k([questions[i] for i in order[: settings.top_k_questions]], judge)
    training = trained.Training(settings, top_k, sorted(map(trained.question_hash, questions)))

    identity = (questions, found, settings, backbone.fingerprint, judge.llm.name, policy)
    with outputs.drafting(out, identity) as draft:

        def stage(name: str, course: courses.Imitation | courses.Reinforcement) -> Weights:
            with progress.bar(name.capitalize(), course.steps, "steps") as bar:

                def note(step: int, loss: float) -> None:
                    record(name, step, {"loss": loss})
                    bar.update(step - bar.n)

                return loop.train(program, weights, None, course, draft.snapshots(name), note)

        if settings.supervised.epochs:
            first = draft.folder / trained.SUPERVISED_FOLDER
            if first.is_dir():
                weights = trained.Bridge(first, None, dtype, model_shards).weights
            else:
                weights = stage(
                    "supervised", courses.Imitation(program, settings, inputs, imitated, taught, found)
                )
                if settings.reinforcement.epochs:
                    trained.save(draft.scratch / first.name, weights, backbone.folder, training)
                    disk.publish(draft.scratch / first.name, first)
        if settings.reinforcement.epochs:
            course = courses.Reinforcement(
                program, settings, inputs, reinforced, questions, judge, backbone.tokenizer, weights, record
            )
            weights = stage("reinforcement", course)
        trained.save(draft.folder, weights, backbone.folder, training)
    score = float(np.mean([one.score for one in found])) if found else None
    return Trained(
        str(out), len(questions), score, top_k, judge.llm.calls - calls, time.monotonic() - started
    )
