import jax
import numpy as np
import pytest

from cuqa_jax.model.probes import Probe


def test_dropout_keeps_the_mean_and_is_independent_between_places_sites_and_keys():
    ones = np.ones((400, 512), np.float32)
    first, *others = (
        np.asarray(Probe(jax.random.key(seed), 0.1).drop(site, ones))
        for seed, site in ((0, "a"), (0, "b"), (1, "a"))
    )
    assert (first == 0).mean() == pytest.approx(0.1, abs=0.003)
    assert first.mean() == pytest.approx(1, abs=0.003)
    for other in (*others, np.roll(first, 1, 0), np.roll(first, 1, 1)):
        assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < 0.01
