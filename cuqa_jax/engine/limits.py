"""Finds text that is too long for the model, before any work starts."""

import logging
from collections.abc import Iterator, Sequence

from cuqa_jax.config import DecodingSettings
from cuqa_jax.data.tokenizer import Tokenizer
from cuqa_jax.rows import MAX_ANSWER_TOKENS, MAX_QUESTION_TOKENS, Problem, Row

MAX_CHARACTERS = 10_000


def faults(tokenizer: Tokenizer, texts: Sequence[str], limit: int) -> Iterator[tuple[int, str]]:
    """The place of each text that cannot be used, and why."""
    for place, text in enumerate(texts):
        if len(text) > MAX_CHARACTERS:
            yield place, f"is over the limit of {MAX_CHARACTERS:,} characters"
        elif not text.isascii() and any("\ud800" <= character <= "\udfff" for character in text):
            yield place, "is not valid Unicode"
        elif (len(text) + 2 > limit or not text.isascii()) and len(tokenizer.encode([text])[0]) > limit:
            yield place, f"is over the limit of {limit} tokens"


def row_problems(tokenizer: Tokenizer, rows: Sequence[Row], held_out: bool = False) -> list[Problem]:
    """With `held_out`, the questions that are only scored are checked too."""
    questions = [
        (row.line, question)
        for row in rows
        for question in (row.question, *row.paraphrases, *(row.rephrases + row.unrelated) * held_out)
    ]
    in_questions = faults(tokenizer, [question for _, question in questions], MAX_QUESTION_TOKENS)
    in_answers = faults(tokenizer, [row.answer for row in rows], MAX_ANSWER_TOKENS)
    return [Problem(questions[place][0], f"a question {why}") for place, why in in_questions] + [
        Problem(rows[place].line, f"the answer {why}") for place, why in in_answers
    ]


def question_tokens(
    tokenizer: Tokenizer, questions: Sequence[str], settings: DecodingSettings
) -> list[list[int]]:
    """Tokens of questions within the limits, cut further if the settings say so, as the paper's do."""
    most, sequences = settings.question_tokens, tokenizer.encode(questions)
    if cut := sum(len(tokens) > most for tokens in sequences):
        logging.getLogger(__name__).warning("Questions cut to decoding.question_tokens (%d): %d.", most, cut)
    return [tokens if len(tokens) <= most else [*tokens[: most - 1], tokens[-1]] for tokens in sequences]
