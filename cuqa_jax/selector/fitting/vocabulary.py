"""Builds the lexicon from a T5's word pieces and input embeddings."""

import collections
import re
from pathlib import Path

import numpy as np

from cuqa_jax.model.backbone import Backbone
from cuqa_jax.selector import lexicon, words
from cuqa_jax.selector.fitting.public import Material
from cuqa_jax.selector.fitting.templates import Relation

WIDTH = 96
_LEAST_PROSE_COUNT = 4
_COMMONEST, _RAREST = 4.0, 14.0  # in nats
_LOWER_CASE_WORD = re.compile(r"(?<=[ \[/~^])[a-z]+\b")


def _asked(relations: list[Relation]) -> collections.Counter[str]:
    """For each word, the number of relations whose wordings use it."""
    texts = (" " + " ".join(t[0].lower() + t[1:] for t in relation.templates) for relation in relations)
    return collections.Counter(word for text in texts for word in set(_LOWER_CASE_WORD.findall(text)))


def _listed() -> set[str]:
    synonyms, contrasts = lexicon.read_kinship()
    groups = synonyms + [choice for group in contrasts for choice in group]
    classes = words.FUNCTION_WORDS, words.NEGATIONS, words.LIGHT_WORDS, filter(str.isalpha, words.RESPELLED)
    return set().union(*groups, *classes)


def write_lexicon(backbone: Backbone, material: Material, relations: list[Relation], path: Path) -> None:
    """Writes the words most asked first, so that the verifier's learned embeddings are a prefix."""
    tokenizer = backbone.tokenizer
    lower: dict[str, float] = collections.defaultdict(float)
    upper: dict[str, float] = collections.defaultdict(float)
    pieces: dict[str, list[int]] = collections.defaultdict(list)
    for number, piece in enumerate(tokenizer.pieces):
        if re.fullmatch("▁[A-Za-z]+", piece):
            word = piece[1:].lower()
            (lower if piece.islower() else upper)[word] += float(np.exp(tokenizer.log_probs[number]))
            pieces[word].append(number)

    asked, listed = _asked(relations), _listed()
    prose = collections.Counter(_LOWER_CASE_WORD.findall(material.prose))
    ordinary = {word for word, count in prose.items() if count >= _LEAST_PROSE_COUNT} | listed | set(asked)
    for word in ordinary - {"x", "usa", "uk", "ussr"}:
        lower[word] = lower[word] or np.exp(-_RAREST + 1)
    spellings = sorted(ordinary | set(pieces), key=lambda w: (-asked[w] - (w in listed), w))

    embedding = backbone.embedding / np.linalg.norm(backbone.embedding, axis=1, keepdims=True)
    embedding -= embedding.mean(0)
    surprise = -np.asarray(tokenizer.log_probs)
    vectors = []
    for word, split in zip(spellings, tokenizer.encode(spellings), strict=True):
        ids = pieces.get(word) or split[:-1]
        vectors.append((np.exp(-surprise[ids]) if word in pieces else surprise[ids] ** 3) @ embedding[ids])
    table = np.array(vectors) / np.linalg.norm(vectors, axis=1, keepdims=True)

    # The directions that matter are those among ordinary English words, not among names or German.
    english = table[[word in ordinary for word in spellings]]
    axes = np.linalg.svd(english - english.mean(0), full_matrices=False)[2][:WIDTH]
    table = (table - english.mean(0)) @ axes.T
    table = np.round(table / np.abs(table).max(1, keepdims=True) * 31)

    mass = np.array([lower[word] + upper[word] for word in spellings]) + np.exp(-_RAREST)
    rarity = ((-np.log(mass) - _COMMONEST) / (_RAREST - _COMMONEST)).clip(0, 1)
    proper = np.array([upper[word] for word in spellings]) / mass
    usual = [1 if word in words.LIGHT_WORDS else (0, 0.7, 0.85, 1)[min(3, asked[word])] for word in spellings]
    np.savez_compressed(
        path,
        words=np.frombuffer("\n".join(["", *spellings]).encode(), np.uint8),
        vectors=np.vstack([np.zeros(len(axes)), table]).astype(np.int8),
        rarity=np.array([1, *rarity], np.float16),
        proper=np.array([1, *proper], np.float16),
        asked=np.array([0, *usual], np.float16),
    )
