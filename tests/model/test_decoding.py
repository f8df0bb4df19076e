import collections
import dataclasses

import jax
import numpy as np
import pytest

from cuqa_jax.config import PRESETS, DecodingSettings, PluginSettings
from cuqa_jax.data import packing
from cuqa_jax.data.packing import Ragged
from cuqa_jax.model import (
    checkpoint,
    decoding,
    encoding,
    forcing,
    generating,
    k_adapter,
    layers,
    looping,
    lora,
)
from cuqa_jax.model import plugins as plugin_kinds
from cuqa_jax.model.architecture import Architecture
from cuqa_jax.model.codes import fact_codes
from cuqa_jax.model.probes import NO_PROBE
from cuqa_jax.model.t5 import NO_PLUG, T5

QUESTIONS = [f"who runs {'x' * n}{n}" for n in (1, 40, 3, 9, 150, 2, 5, 7, 11)]
ROWS = np.arange(len(QUESTIONS))
SHORT = DecodingSettings(answer_tokens=12)
CODES = fact_codes(QUESTIONS)


def random_plugin(backbone, kind, rank, seed):
    plugin = plugin_kinds.new_plugin(backbone.model.arch, PluginSettings(kind, "all"), rank, seed)
    random = np.random.default_rng(seed)
    return jax.tree.map(
        lambda matrix: (
            matrix + (0.01 if kind == "lora" else 0.05) * random.standard_normal(matrix.shape, np.float32)
        ),
        plugin,
    )


def generate(backbone, plugins=(), positions=None, cumulative=False, settings=SHORT):
    bank = plugin_kinds.bank(plugins, [16.0] * len(plugins)) if plugins else None
    plugged = bank and decoding.Plugged(
        bank, plugin_kinds.gates(bank, np.broadcast_to(positions, len(ROWS)), cumulative), CODES
    )
    generated = generating.generate(
        backbone.model, backbone.encode(QUESTIONS).of_each(ROWS), settings, plugged
    )
    return [one.tokens for one in generated]


@pytest.fixture(scope="module", params=["lora", "k_adapter", "k_adapter_3"])
def plugins(tiny_backbone, request):
    return [random_plugin(tiny_backbone, request.param, rank, seed) for rank, seed in ((8, 1), (4, 2))]


def test_packing_does_not_change_the_encoder_states(tiny_backbone):
    alone = [tiny_backbone.encode([question]).states for question in QUESTIONS]
    np.testing.assert_allclose(tiny_backbone.encode(QUESTIONS).states, np.concatenate(alone), atol=1e-4)


def test_states_past_the_memory_bound_go_to_disk(tiny_backbone, monkeypatch):
    expected = tiny_backbone.encode(QUESTIONS).states
    monkeypatch.setattr(encoding, "MAX_STATE_BYTES_IN_MEMORY", 1000)
    spilled = tiny_backbone.encode(QUESTIONS).states
    assert isinstance(spilled, np.memmap)
    np.testing.assert_array_equal(spilled, expected)


def test_each_question_of_a_mixed_batch_gets_only_its_own_plugin(tiny_backbone, plugins):
    alone = {-1: generate(tiny_backbone)} | {
        i: generate(tiny_backbone, [p], 0) for i, p in enumerate(plugins)
    }
    assert alone[-1] != alone[0] != alone[1] != alone[-1]
    positions = ROWS % 3 - 1
    assert generate(tiny_backbone, plugins, positions) == [alone[p][row] for row, p in enumerate(positions)]


def test_cumulative_gates_open_every_earlier_phase(plugins):
    gates = plugin_kinds.gates(plugin_kinds.bank(plugins, [1.0, 1.0]), np.array([-1, 0, 1]), cumulative=True)
    assert gates[:, :3].astype(int).tolist() == [[0, 0, 0], [1, 0, 0], [1, 1, 0]]


def test_a_draft_passes_exactly_when_the_cached_loop_gives_it(tiny_backbone, plugins):
    greedy = generate(tiny_backbone, plugins, ROWS % 2, settings=DecodingSettings(answer_tokens=40))
    drafts = [tokens if row % 3 else [*tokens[:-1], tokens[-1] ^ 1] for row, tokens in enumerate(greedy)]
    bank = plugin_kinds.bank(plugins, [16.0, 16.0])
    pairs = forcing.Pairs(
        tiny_backbone.encode(QUESTIONS), Ragged.of(drafts), plugin_kinds.gates(bank, ROWS % 2, False), CODES
    )
    verdict = forcing.check(tiny_backbone.model, bank, pairs, ROWS, ROWS)
    assert (verdict.leads > 0).tolist() == [row % 3 != 0 for row in ROWS]
    assert set(verdict.rivals) == {tokens[-1] for tokens in greedy[::3]}


def test_the_paper_preset_has_the_papers_parameter_count():
    large = Architecture(d_model=1024, d_ff=4096, num_heads=16, num_layers=24, num_decoder_layers=24)
    shapes = lora.shapes(large, PRESETS["paper"].plugin, 256)
    assert 24 * sum(np.prod(shape) for site in shapes.values() for shape in site.values()) == 62_914_560
    shapes = k_adapter.shapes(large, PluginSettings("k_adapter_3", conditioned=False))
    assert (
        round(sum(np.prod(shape) for site in shapes.values() for shape in site.values()), -5) == 102_800_000
    )


@pytest.mark.parametrize("vocabulary", [7, 96, 384])
def test_leads_match_a_plain_search(vocabulary):
    random = np.random.default_rng(0)
    logits = random.standard_normal((3, 20, vocabulary), np.float32)
    targets = np.where(
        random.random((3, 20)) < 0.5, logits.argmax(-1), random.integers(vocabulary, size=(3, 20))
    )
    is_target = np.arange(vocabulary) == targets[..., None]
    others = np.where(is_target, -np.inf, logits)
    leads, rivals = jax.jit(forcing.leads)(logits, targets)
    np.testing.assert_array_equal(leads, logits[is_target].reshape(3, 20) - others.max(-1))
    np.testing.assert_array_equal(rivals, others.argmax(-1))


def plain_greedy(model, states, plugged, steps):
    """One question, with no cache, batch or shortcut: the whole decoder again for each token."""
    tokens, log_probs = np.zeros((1, steps + 1), int), []
    for step in range(steps):
        scores = np.asarray(_next_scores(model, plugged, tokens, *states, step))
        tokens[0, step + 1] = scores.argmax()
        log_probs.append(scores.max())
        if scores.argmax() == model.arch.eos_token_id:
            break
    return tokens[0, 1 : len(log_probs) + 1].tolist(), log_probs


@jax.jit
def _next_scores(model, plugged, tokens, states, segments, step):
    plug = NO_PLUG
    if plugged:
        plug = plugged.bank.opened(model, plugged.gates[:, None], plugged.codes[:, None], NO_PROBE)
    return jax.nn.log_softmax(model.logits(model.decode(tokens, 0 * tokens, states, segments, plug))[0, step])


def alone(encoded, row):
    positions, items = packing.lay_out([[row]], encoded.spans, 64)
    return encoded.states[positions], np.minimum(items, 0)


def ending_with(model, end):
    weights = checkpoint.named(model)
    return T5(dataclasses.replace(model.arch, eos_token_id=end), lambda name, shape: weights[name])


def test_shared_slots_give_the_tokens_of_plain_greedy_decoding(tiny_backbone, plugins):
    model, steps = tiny_backbone.model, 40
    questions = [f"who {n} runs {n * n} {'x' * (n % 29)}" for n in range(170)]
    encoded, rows = tiny_backbone.encode(questions), np.arange(len(questions))
    bank = plugin_kinds.bank(plugins, [16.0, 16.0])
    plugged = decoding.Plugged(bank, plugin_kinds.gates(bank, rows % 3 - 1, False), fact_codes(questions))
    settings = DecodingSettings(answer_tokens=steps)
    # A token that ends some of the random model's answers early, and others never.
    endless = generating.generate(model, encoded.of_each(rows[:8]), settings, plugged)
    seen = collections.Counter(token for one in endless for token in set(one.tokens[2:]))
    end = min(seen, key=lambda token: abs(seen[token] - 5))
    model = ending_with(model, end)

    generated = generating.generate(model, encoded.of_each(rows), settings, plugged)
    assert len({len(one.tokens) for one in generated} | {steps}) > 3
    assert max(len(one.tokens) for one in generated) == steps
    for row in rows[::4]:
        tokens, log_probs = plain_greedy(model, alone(encoded, row), plugged.take(rows[row : row + 1]), steps)
        assert generated[row].tokens == tokens
        np.testing.assert_allclose(generated[row].log_probs, log_probs, atol=1e-3)


def test_a_row_that_waits_with_a_full_cache_keeps_it(tiny_backbone):
    model, steps, lengths = tiny_backbone.model, 4, np.array([5, 5])
    states = np.random.default_rng(0).standard_normal((2, 5, model.arch.d_model), np.float32)

    @jax.jit
    def advance(progress, caches):
        return decoding.advance(model, None, states, lengths, progress, caches, decoding.Until(0, steps), 1.0)

    full, before = advance(decoding.Progress.start(model, np.array([True, False]), steps), None)
    assert full.steps.tolist() == [steps, 0]
    _, after = advance(full._replace(active=np.array([False, True])), before)
    jax.tree.map(lambda old, new: np.testing.assert_array_equal(old[0], new[0]), before, after)


@pytest.mark.parametrize("passes", [1, 16])
def test_drafted_cycles_give_the_tokens_of_plain_greedy_decoding(tiny_backbone, monkeypatch, passes):
    model, steps = tiny_backbone.model, 48
    encoded = tiny_backbone.encode([f"who {n} runs {n * n} {'x' * (n % 19)}" for n in range(24)])
    plain = [plain_greedy(model, alone(encoded, row), None, steps)[0] for row in range(24)]
    # A token that first comes late in some answer, so that a draft must end there.
    model = ending_with(model, max((tokens.index(token), token) for tokens in plain for token in tokens)[1])
    # Wrong drafts are the harder case, so every output counts as looping.
    monkeypatch.setattr(looping, "is_looping", lambda tokens: True)
    monkeypatch.setattr(looping, "_MOST_PASSES", passes)
    settings = DecodingSettings(answer_tokens=steps)
    generated = generating.generate(model, encoded.of_each(range(24)), settings)
    lengths = {len(one.tokens) for one in generated}
    assert steps in lengths and any(16 < length < steps for length in lengths)
    for row, one in enumerate(generated):
        tokens, log_probs = plain_greedy(model, alone(encoded, row), None, steps)
        assert one.tokens == tokens
        np.testing.assert_allclose(one.log_probs, log_probs, atol=1e-3)


def test_only_two_whole_turns_of_a_cycle_count_as_looping():
    assert looping.is_looping([9, 8, 1, 2, 3, 4, 5, 1, 2, 3, 4, 5])
    assert looping.is_looping([9, 7, 7, 7, 7, 7])
    assert not looping.is_looping([9, 8, 1, 2, 3, 4, 5, 1, 2, 3, 4])
    assert not looping.is_looping([9, 8, 7, 7, 7])


def test_largest_is_argmax():
    scores = np.random.default_rng(0).integers(50, size=(20, 384)).astype(np.float32)
    np.testing.assert_array_equal(layers.largest(scores), (scores.max(-1), scores.argmax(-1)))
