"""The four operations. `data` is a file or Python rows; with a `retriever`, it needs no passages."""

import dataclasses
import os

from cuqa_jax.bridge import evaluation, judging, silver, training
from cuqa_jax.bridge.candidates import Retriever, with_candidates
from cuqa_jax.bridge.judging import Ids, Judge
from cuqa_jax.bridge.llm import LLM, Generate
from cuqa_jax.bridge.local import local_llm
from cuqa_jax.bridge.settings import Settings
from cuqa_jax.bridge.trained import Bridge
from cuqa_jax.config_files import Config
from cuqa_jax.data.reading import ReadOptions, Source
from cuqa_jax.training.outputs import require_new
from cuqa_jax.training.recording import recording

# A local T5's name or folder, or a function from prompts to texts.
AnyLLM = str | os.PathLike[str] | Generate
AnyBridge = str | os.PathLike[str] | Bridge


@dataclasses.dataclass(frozen=True)
class Choice:
    """The bridge's choice for a question.

    Attributes:
        ids: Of the chosen `passages`, among the question's candidates, from 0.
        ranked: Every candidate's id, in order of point-wise score.
        answer: The LLM's reply to `prompt`.
    """

    question: str
    ids: Ids
    passages: list[str]
    ranked: Ids
    prompt: str
    answer: str | None


def _llm(llm: AnyLLM) -> LLM:
    return llm if isinstance(llm, LLM) else LLM(llm) if callable(llm) else local_llm(llm)


def _bridge(bridge: AnyBridge) -> Bridge:
    return bridge if isinstance(bridge, Bridge) else Bridge(bridge)


def search_silver(
    data: Source,
    llm: AnyLLM,
    *,
    config: Config = None,
    retriever: Retriever | None = None,
    reading: ReadOptions | None = None,
) -> list[silver.Silver]:
    """The passages that greedy search finds best for each question. `train` reuses the LLM's replies."""
    settings = Settings().configured(config)
    return silver.search(with_candidates(data, settings, retriever, reading), Judge(_llm(llm), settings))


def train(
    data: Source,
    llm: AnyLLM,
    out: str | os.PathLike[str],
    *,
    config: Config = None,
    retriever: Retriever | None = None,
    reading: ReadOptions | None = None,
    metrics: str | None = None,
    dtype: str = "auto",
    model_shards: int = 1,
) -> training.Trained:
    """Trains a bridge into the new folder `out`. The same call resumes an interrupted run."""
    settings, folder = Settings().configured(config), require_new(out)
    questions = with_candidates(data, settings, retriever, reading)
    with recording(metrics) as record:
        judge = Judge(_llm(llm), settings)
        return training.train(questions, judge, folder, settings, record, dtype, model_shards)


def run(
    data: Source,
    bridge: AnyBridge,
    llm: AnyLLM | None = None,
    *,
    retriever: Retriever | None = None,
    reading: ReadOptions | None = None,
) -> list[Choice]:
    """Chooses each question's passages, and with an `llm` gets its answer."""
    bridge = _bridge(bridge)
    questions = with_candidates(data, bridge.settings, retriever, reading, answers=False)
    written, ranked = bridge.read(questions)
    prompts = [
        judging.prompt(bridge.settings.prompt, *trial) for trial in zip(questions, written, strict=True)
    ]
    answers = [None] * len(prompts) if llm is None else _llm(llm)(prompts)
    return [
        Choice(question.text, ids, [question.passages[i] for i in ids], order, prompt, answer)
        for question, ids, order, prompt, answer in zip(
            questions, written, ranked, prompts, answers, strict=True
        )
    ]


def evaluate(
    data: Source,
    llm: AnyLLM,
    bridge: AnyBridge,
    *,
    retriever: Retriever | None = None,
    reading: ReadOptions | None = None,
) -> dict[str, evaluation.Result]:
    """The results of the bridge and of each baseline, by name."""
    bridge = _bridge(bridge)
    questions = with_candidates(data, bridge.settings, retriever, reading)
    return evaluation.evaluate(questions, Judge(_llm(llm), bridge.settings), bridge)
