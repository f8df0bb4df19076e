import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from cuqa_jax.data import packing


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.tuples(st.integers(1, 16), st.integers(1, 40)), max_size=60))
def test_every_item_is_packed_once_into_a_known_shape(pairs):
    lengths = np.array(pairs, int).reshape(-1, 2)
    packed = []
    for bins, widths in packing.pack_batches(lengths, [(8, 20), (16, 40)], [16, 64]):
        assert len(bins) * widths[0] in (16, 64)
        assert all((lengths[members].sum(axis=0) <= widths).all() for members in bins)
        packed += [item for members in bins for item in members]
    assert sorted(packed) == list(range(len(pairs)))


def test_short_answers_leave_little_padding():
    lengths = np.random.default_rng(0).integers(2, 10, (2000, 1))
    assert lengths.sum() / (32 * len(packing.pack(lengths, [32]))) > 0.95


def test_slots_name_their_token_and_item():
    positions, items = packing.lay_out([[1, 0], []], packing.Ragged.of([[7], [8, 9]]).spans, 4)
    assert positions.tolist() == [[1, 2, 0, 0], [0, 0, 0, 0]]
    assert items.tolist() == [[1, 1, 0, -1], [-1, -1, -1, -1]]
