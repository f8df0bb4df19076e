import numpy as np
import pytest

from cuqa_jax.model.backbone import Backbone
from tests import tiny


@pytest.fixture(scope="session")
def small_model(tmp_path_factory):
    """One block a stack compiles fastest."""
    folder = tmp_path_factory.mktemp("models") / "small"
    return tiny.write_model(folder, num_layers=1, num_decoder_layers=1, num_heads=4)


@pytest.fixture(scope="session")
def backbone(small_model):
    return Backbone.load(small_model, "float32")


@pytest.fixture(scope="session")
def sentences():
    def draw(count, words="red green blue gold grey pink teal plum"):
        random = np.random.default_rng(count)
        return [" ".join(random.choice(words.split(), 8)) for _ in range(count)]

    return draw
