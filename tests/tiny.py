"""Small random T5 checkpoints."""

import json
import string

import numpy as np
import safetensors.numpy
import tokenizers

from cuqa_jax.model.architecture import Architecture
from cuqa_jax.model.t5 import T5

WORDS = "what who is the of capital where was born runs red green blue gold grey pink teal plum"
PIECES = ["<pad>", "</s>", "<unk>", "▁", *string.ascii_letters, *string.digits, *"?.,'-"]
PIECES += [f"▁{word}" for word in WORDS.split()]
CONFIG = {
    "model_type": "t5",
    "vocab_size": 96,
    "d_model": 64,
    "d_kv": 16,
    "d_ff": 128,
    "num_heads": 2,
    "num_layers": 2,
    "num_decoder_layers": 2,
    "decoder_start_token_id": 0,
    "feed_forward_proj": "relu",
    "tie_word_embeddings": False,
}


def random_weights(config, seed=0):
    random, weights = np.random.default_rng(seed), {}

    def draw(name, shape):
        if "layer_norm" in name:
            return weights.setdefault(name, 1 + 0.1 * random.standard_normal(shape, np.float32))
        spread = {"shared.weight": 1.0, "lm_head.weight": 0.5}.get(name, 0.5 * shape[1] ** -0.5)
        return weights.setdefault(name, spread * random.standard_normal(shape, np.float32))

    T5(Architecture.from_config(config, tied=config["tie_word_embeddings"]), draw)
    return weights


def write_model(folder, seed=0, **changes):
    folder.mkdir(parents=True, exist_ok=True)
    config = CONFIG | changes
    (folder / "config.json").write_text(json.dumps(config))
    safetensors.numpy.save_file(random_weights(config, seed), folder / "model.safetensors", {"format": "pt"})
    tokenizer = tokenizers.Tokenizer(tokenizers.models.Unigram([(piece, -5.0) for piece in PIECES], 2))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
    tokenizer.decoder = tokenizers.decoders.Metaspace()
    tokenizer.add_special_tokens(PIECES[:3])
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder
