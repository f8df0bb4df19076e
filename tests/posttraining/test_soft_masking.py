import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from cuqa_jax.errors import InputError
from cuqa_jax.model import checkpoint
from cuqa_jax.model.architecture import Architecture
from cuqa_jax.model.probes import unit_gates
from cuqa_jax.model.t5 import T5
from cuqa_jax.training.recadam import recadam
from cuqa_jax.training.soft_masking import scale_by_unimportance, soft_masked

# Every matrix is square, so a mask along the wrong axis would broadcast without an error.
ARCH = Architecture(8, 8, 4, 8, 2, 2, 2, "gated-gelu")
ADAMW = optax.adamw(1e-2, weight_decay=0.1)


def random_tree(seed):
    random = np.random.default_rng(seed)
    return T5(ARCH, lambda name, shape: random.standard_normal(shape, np.float32))


def importance_of(kind, layer, unit, value):
    units = jax.tree.map(np.zeros_like, unit_gates(ARCH))
    units[kind][layer, unit] = value
    return units


def movement(optimizer):
    """How far each weight goes in five steps."""
    start = model = random_tree(0)
    state, update = optimizer.init(model), jax.jit(optimizer.update)
    for step in range(5):
        updates, state = update(random_tree(step + 1), state, model)
        model = optax.apply_updates(model, updates)
    return checkpoint.named(jax.tree.map(lambda new, old: np.asarray(new) - old, model, start))


def head(attention):
    return {f"{attention}.{matrix}": np.s_[4:8, :] for matrix in "qkv"} | {f"{attention}.o": np.s_[:, 4:8]}


@pytest.mark.parametrize(
    ("kind", "owned"),
    [
        ("encoder.heads", head("encoder.block.1.layer.0.SelfAttention")),
        ("decoder.heads", head("decoder.block.1.layer.0.SelfAttention")),
        ("decoder.cross_heads", head("decoder.block.1.layer.1.EncDecAttention")),
        ("encoder.hidden", {f"encoder.block.1.layer.1.DenseReluDense.wi_{i}": np.s_[1, :] for i in (0, 1)}),
        ("decoder.output", {"decoder.block.1.layer.2.DenseReluDense.wo": np.s_[1, :]}),
    ],
)
def test_a_unit_of_importance_one_stays_despite_decay_and_all_else_moves(kind, owned):
    for name, moved in movement(soft_masked(ADAMW, importance_of(kind, 1, 1, 1.0))).items():
        still = np.zeros(moved.shape, bool)
        still[owned.get(name.removesuffix(".weight"), np.s_[:0])] = True
        np.testing.assert_array_equal(moved == 0, still, name)


@pytest.mark.parametrize(("order", "share"), [("update", 0.1), ("gradient", 1.0)])
def test_importance_of_nine_tenths_leaves_a_tenth_unless_adam_cancels_it(order, share):
    name, importance = (
        "encoder.block.0.layer.1.DenseReluDense.wi_0.weight",
        importance_of("encoder.hidden", 0, 3, 0.9),
    )
    masked, plain = (
        np.linalg.norm(movement(o)[name][3]) for o in (soft_masked(ADAMW, importance, order), ADAMW)
    )
    assert masked / plain == pytest.approx(share, rel=0.02)


def test_the_mask_chains_with_recadam():
    name, pulled = (
        "decoder.block.0.layer.2.DenseReluDense.wo.weight",
        recadam(1e-3, gamma=10, weight_decay=0.1),
    )
    moved = movement(soft_masked(pulled, importance_of("decoder.output", 0, 2, 1.0)))[name]
    assert not moved[2].any()
    np.testing.assert_allclose(moved[3], movement(pulled)[name][3], atol=1e-6)
    assert moved[3].all()


def test_the_transform_works_on_any_tree():
    optimizer = optax.chain(optax.sgd(1.0), scale_by_unimportance({"w": np.array([[1.0], [0.25]])}))
    weights = {"w": jnp.ones((2, 2))}
    updates, _ = optimizer.update(weights, optimizer.init(weights))
    np.testing.assert_array_equal(updates["w"], [[0, 0], [-0.75, -0.75]])


def test_different_masks_compile_to_one_program():
    def program(value):
        optimizer, model = soft_masked(ADAMW, importance_of("encoder.heads", 0, 0, value)), random_tree(0)
        return jax.jit(optimizer.update).lower(model, optimizer.init(model), model).as_text()

    assert program(0.3) == program(0.7)


def test_another_models_importance_and_an_unknown_order_are_refused():
    with pytest.raises(InputError, match="another shape"):
        movement(soft_masked(ADAMW, unit_gates(Architecture())))
    with pytest.raises(InputError, match="update or gradient"):
        soft_masked(ADAMW, unit_gates(ARCH), "after")
