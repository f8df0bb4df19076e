import dataclasses

import numpy as np
import pytest
import tokenizers

from cuqa_jax.data.tokenizer import Tokenizer
from cuqa_jax.errors import InputError
from cuqa_jax.posttraining.corruption import Corpus

SENTINELS = np.arange(32099, 31999, -1)


def rows(side):
    return side.ids.reshape(len(side), -1).tolist()


def restored(inputs, targets):
    spans = {}
    for token in targets[:-1]:
        if token in SENTINELS:
            span = spans[token] = []
        else:
            span.append(token)
    assert list(spans) == list(SENTINELS[: len(spans)])
    assert all(spans.values())
    return [token for kept in inputs[:-1] for token in spans.get(kept, [kept])]


@pytest.mark.parametrize(("length", "widths"), [(8, (9, 3)), (128, (116, 26)), (568, (512, 114))])
def test_inputs_and_targets_restore_the_text_and_have_t5s_lengths(length, widths):
    tokens = np.arange(10, 10 + 9 * length)
    windows = Corpus(tokens, length, SENTINELS, 1).sample(100, 0)
    assert windows.widths == widths
    assert {row[-1] for row in rows(windows.inputs) + rows(windows.targets)} == {1}
    whole = np.array(list(map(restored, rows(windows.inputs), rows(windows.targets))))
    assert (np.diff(whole) % len(tokens) == 1).all()
    assert sorted(whole.ravel()) == list(tokens)


def test_a_seed_fixes_the_sample_and_batches_hold_each_window_once():
    corpus = Corpus(np.arange(10, 1000), 32, SENTINELS, 1)
    first, again, other = (corpus.sample(10, 0, epoch) for epoch in (0, 0, 1))
    assert rows(first.inputs) == rows(again.inputs) != rows(other.inputs)
    batches = first.batches(4, multiple=3)
    assert {batch.inputs.shape for batch in batches} == {(6, 30)}
    assert [row for b in batches for row in b.targets[b.segments[:, 0] >= 0].tolist()] == rows(first.targets)


def test_line_breaks_make_no_difference(backbone):
    one, other = (
        Corpus.of(backbone, texts, 8) for texts in (["red is who"] * 4, ["red is who red", "is who"] * 2)
    )
    np.testing.assert_array_equal(one.tokens, other.tokens)


def test_named_sentinels_are_used_and_typed_ones_are_text(backbone, small_model):
    backend = tokenizers.Tokenizer.from_file(str(small_model / "tokenizer.json"))
    backend.add_special_tokens(["<extra_id_1>", "<extra_id_0>"])
    named = dataclasses.replace(backbone, tokenizer=Tokenizer(backend))
    corpus = Corpus.of(named, ["red " * 9 + "<extra_id_0>"], 32)
    assert list(corpus.sentinels) == [backend.token_to_id(f"<extra_id_{i}>") for i in (0, 1)]
    assert corpus.tokens[-1] == named.tokenizer.unk_id


def test_unusable_text_is_refused(backbone):
    with pytest.raises(InputError, match="too short"):
        Corpus.of(backbone, ["red"], 32)
    with pytest.raises(InputError, match="cannot spell"):
        Corpus.of(backbone, ["Это русский текст"] * 9, 32)


def test_windows_shrink_to_the_text_and_to_the_sentinels(backbone):
    assert Corpus.of(backbone, ["red " * 20], 568).length == 20
    corpus = Corpus.of(backbone, ["red " * 600], 568)
    assert set(corpus.sentinels) == set(range(89, 96)) <= set(corpus.sample(1, 0).inputs.ids)
