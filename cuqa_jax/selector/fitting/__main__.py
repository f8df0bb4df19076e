"""Writes the selector's lexicon and the verifier's weights into the package."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from absl import app, flags
from tqdm import trange

from cuqa_jax.model.backbone import Backbone
from cuqa_jax.selector import keys, lexicon, verifier
from cuqa_jax.selector.fitting import pairs, public, templates, topics, training, vocabulary

_NETWORKS = 3
_TOPIC_PAIRS = 50_000

_DATA_DIR = flags.DEFINE_string("data_dir", None, "The folder of public data sets.", required=True)
_LEXICON_MODEL = flags.DEFINE_string("lexicon_model", None, "Rebuilds the lexicon first, from this T5.")
_PAIRS = flags.DEFINE_integer("pairs", 900_000, "How many pairs of questions to draw.")
_EPOCHS = flags.DEFINE_integer("epochs", 4, "How often to pass over them.")
_SEED = flags.DEFINE_integer("seed", 0, "Seeds the pairs and the weights.")


def main(argv: Sequence[str]) -> None:
    material = public.read_material(Path(_DATA_DIR.value))
    relations = templates.read_relations()
    if _LEXICON_MODEL.value:
        backbone = Backbone.load(_LEXICON_MODEL.value)
        vocabulary.write_lexicon(backbone, material, relations + material.relations, lexicon.FILE)
    sampler = pairs.Sampler(material, relations, _SEED.value)
    learned = topics.fit([sampler.draw_topic() for _ in range(_TOPIC_PAIRS)], _SEED.value)
    np.savez_compressed(keys.TOPICS_FILE, learned=learned)
    batches = training.make_batches(sampler.draw() for _ in trange(_PAIRS.value, desc="Drawing"))
    networks = [training.fit(batches, _EPOCHS.value, _SEED.value + number) for number in range(_NETWORKS)]
    stacked = {name: np.stack([weights[name] for weights in networks]) for name in networks[0]}
    np.savez_compressed(verifier.FILE, allow_pickle=False, **stacked)


if __name__ == "__main__":
    app.run(main)
