"""T5's tokenizer, from `tokenizer.json` or `spiece.model`."""

import functools
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tokenizers

from cuqa_jax.errors import ModelError


class Tokenizer:
    """Turns text into token ids and back. It never pads or cuts."""

    def __init__(self, backend: tokenizers.Tokenizer) -> None:
        backend.no_padding()
        backend.no_truncation()
        self._backend = backend
        pad, eos, unk = map(backend.token_to_id, ("<pad>", "</s>", "<unk>"))
        if pad is None or eos is None or unk is None:
            raise ModelError("it lacks T5's <pad>, </s> or <unk>.")
        self.pad_id, self.eos_id, self.unk_id = pad, eos, unk

    @classmethod
    def load(cls, folder: Path) -> "Tokenizer":
        saved = folder / "tokenizer.json"
        if not saved.is_file() and not (folder / "spiece.model").is_file():
            raise ModelError(f"{folder} has neither tokenizer.json nor spiece.model.")
        try:
            if saved.is_file():
                return cls(tokenizers.Tokenizer.from_file(str(saved)))
            from transformers import T5Tokenizer

            return cls(T5Tokenizer.from_pretrained(folder).backend_tokenizer)
        except Exception as error:  # tokenizers raises bare Exceptions
            raise ModelError(f"The tokenizer in {folder} cannot be read: {error}") from error

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """Each text's ids, with the end token."""
        spaced = [" ".join(text.split()) for text in texts]
        # A typed "</s>" or "<pad>" is text, and must not end or pad the sequence.
        control = (self.pad_id, self.eos_id)
        return [
            [*(self.unk_id if token in control else token for token in encoding.ids), self.eos_id]
            for encoding in self._backend.encode_batch_fast(spaced, add_special_tokens=False)
        ]

    def decode(self, sequences: Sequence[Sequence[int]]) -> list[str]:
        return [text.strip() for text in self._backend.decode_batch(sequences, skip_special_tokens=True)]

    @functools.cached_property
    def _vocabulary(self) -> list[tuple[str, float]]:
        return json.loads(self._backend.to_str())["model"]["vocab"]

    @functools.cached_property
    def pieces(self) -> list[str]:
        return [piece for piece, _ in self._vocabulary]

    @functools.cached_property
    def log_probs(self) -> np.ndarray:
        """SentencePiece's unigram score of each piece."""
        return np.array([score for _, score in self._vocabulary], np.float32)
