"""The peer in answering: CTranslate2, with the plug-in merged. It is told which questions need it."""

import os
from collections.abc import Callable
from typing import Any

import ctranslate2
import tokenizers

from cuqa_jax.bench import timing
from cuqa_jax.bench.sides.files import ONE_AT_A_TIME, Files, main
from cuqa_jax.rows import MAX_ANSWER_TOKENS

_BATCH_ROWS = 128


def _asker(files: Files, name: str, dtype: str, workers: int) -> Callable[[list[str]], list[str]]:
    """A worker for each core is the fastest for batches, and all cores on one worker for single questions."""
    tokenizer = tokenizers.Tokenizer.from_file(str(files.folder / f"torch-{name}/tokenizer.json"))
    threads = {"inter_threads": workers, "intra_threads": (os.cpu_count() or 1) // workers}
    translator = ctranslate2.Translator(str(files.folder / f"ct2-{name}"), compute_type=dtype, **threads)

    def ask(questions: list[str]) -> list[str]:
        tokens = [encoding.tokens for encoding in tokenizer.encode_batch(questions)]
        results = translator.translate_batch(
            tokens,
            max_batch_size=_BATCH_ROWS,
            beam_size=1,
            max_decoding_length=MAX_ANSWER_TOKENS,
            min_decoding_length=0,
        )
        ids = [[tokenizer.token_to_id(token) or 0 for token in result.hypotheses[0]] for result in results]
        return [text.strip() for text in tokenizer.decode_batch(ids)]

    return ask


def _timed(ask: Callable[[], list[str]]) -> dict[str, Any]:
    answers: list[list[str]] = []
    return timing.median(lambda: answers.append(ask())) | {"answers": answers[-1]}


def batch(files: Files) -> dict[str, Any]:
    work = [
        (_asker(files, n, "float32", os.cpu_count() or 1), files.questions(n))
        for n in ("paraphrases", "unrelated")
    ]
    return _timed(lambda: [answer for ask, questions in work for answer in ask(questions)])


def latency(files: Files) -> dict[str, Any]:
    ask, questions = (
        _asker(files, "paraphrases", "float32", 1),
        files.questions("paraphrases")[:ONE_AT_A_TIME],
    )
    return _timed(lambda: [ask([question])[0] for question in questions])


def stored(files: Files) -> dict[str, Any]:
    ask, questions = _asker(files, "paraphrases", "int8", os.cpu_count() or 1), files.questions("facts")
    return _timed(lambda: ask(questions))


if __name__ == "__main__":
    main(batch, latency, stored)
