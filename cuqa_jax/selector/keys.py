"""Turns a question into the unit vector that the index searches."""

import dataclasses
import functools
import hashlib
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from cuqa_jax.selector import assets, lexicon
from cuqa_jax.selector.lexicon import Word
from cuqa_jax.selector.wording import Wording

if TYPE_CHECKING:
    from cuqa_jax.model.backbone import Backbone
    from cuqa_jax.model.encoding import Encoded

VERSION = 6
"""Changes whenever keys or saved memories of an earlier release can no longer be used."""

SPELLING_WIDTH = 320
TOPIC_WIDTH = 64
TOPICS_FILE = assets.FOLDER / "topics.npz"
_TOPIC_WEIGHT = 0.55
_QUESTIONS_PER_BATCH = 128


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def _spelling_weight(word: Word, capital: bool) -> float:
    """How much a word tells one fact from another: names most, the stock words of questions least."""
    if not word.content:
        return 0.3 if capital else 0.08
    weight = (0.4 + 0.6 * word.traits[0]) * (1 - 0.6 * word.asked)
    return max(weight, 0.85) if capital or word.name or word.number else weight


@functools.lru_cache(maxsize=1 << 16)
def _signature(stem: str) -> bytes:
    return hashlib.shake_128(stem.encode(errors="surrogatepass")).digest(SPELLING_WIDTH // 8)


def topic_weight(word: Word, capital: bool) -> float:
    """Names and numbers are no part of a topic. A listed word is, even with capitals: "CEO"."""
    return float(word.codes.kin > 0 or not (capital or word.name or word.number))


@functools.cache
def _topics() -> np.ndarray:
    """A vector for each lexicon row, fitted so that the sums agree for questions that ask the same thing."""
    topics = lexicon.shipped().vectors[:, :TOPIC_WIDTH].copy()
    with np.load(TOPICS_FILE) as file:
        learned = file["learned"]
    topics[: len(learned)] += learned
    return topics


def _sums(
    wordings: Sequence[Wording],
    weight: Callable[[Word, bool], float],
    vectors: Callable[[list[Word]], np.ndarray],
) -> np.ndarray:
    """The unit weighted sum of each question's word vectors."""
    used = [word for wording in wordings for word in wording.words]
    weights = np.array(
        [*map(weight, used, (c for wording in wordings for c in wording.capitals))], np.float32
    )
    starts = np.cumsum([0, *(len(wording.words) for wording in wordings[:-1])])
    return _unit(np.add.reduceat(vectors(used) * weights[:, None], starts))


def _signs(words: list[Word]) -> np.ndarray:
    bits = np.frombuffer(b"".join([_signature(word.stem) for word in words]), np.uint8)
    return (np.unpackbits(bits).view(np.int8) * 2 - 1).reshape(-1, SPELLING_WIDTH)


def spelling_keys(wordings: Sequence[Wording]) -> np.ndarray:
    """Each stem has a random sign vector, so the cosine of two keys estimates their weighted shared words."""
    return _sums(wordings, _spelling_weight, _signs)


def word_keys(wordings: Sequence[Wording]) -> np.ndarray:
    """Spelling finds the subject. The topic ranks what is asked about it, where a subject has many facts."""
    topics = _sums(wordings, topic_weight, lambda words: _topics()[[word.codes.row for word in words]])
    return _unit(np.hstack([spelling_keys(wordings), _TOPIC_WEIGHT * topics]))


def _mean_states(encoded: "Encoded", start: int, stop: int) -> np.ndarray:
    offsets = np.asarray(encoded.offsets[start : stop + 1])
    sums = np.add.reduceat(encoded.states[offsets[0] : offsets[-1]], offsets[:-1] - offsets[0])
    return _unit(np.nan_to_num(sums))


@dataclasses.dataclass(frozen=True)
class KeySpace:
    """Makes keys of `width` numbers. A key depends on its question alone, never on the stored facts."""

    method: str
    width: int

    @classmethod
    def of_states(cls, backbone: "Backbone") -> "KeySpace":
        """The paper's space: mean-pooled encoder states."""
        return cls("cosine", backbone.model.arch.d_model)

    @classmethod
    def of_words(cls) -> "KeySpace":
        """The default space, which is the same for every base model."""
        return cls("verified", SPELLING_WIDTH + TOPIC_WIDTH)

    @property
    def needs_encoder(self) -> bool:
        return self.method == "cosine"

    def keys(self, questions: Sequence[str], encoded: "Encoded | None" = None) -> np.ndarray:
        """Unit keys: [questions, width]. `encoded` is read only if the space `needs_encoder`."""
        keys = np.empty((len(questions), self.width), np.float32)
        for start in range(0, len(questions), _QUESTIONS_PER_BATCH):
            stop = min(start + _QUESTIONS_PER_BATCH, len(questions))
            if not self.needs_encoder:
                keys[start:stop] = word_keys([Wording(q, lexicon.shipped()) for q in questions[start:stop]])
            elif encoded is None:
                raise ValueError("Mean-pooled keys need the encoder's states.")
            else:
                keys[start:stop] = _mean_states(encoded, start, stop)
        return keys
