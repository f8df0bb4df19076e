"""Soft-masking (DGA; Ke et al., EMNLP 2022): a unit of importance I learns at 1 − I of the usual rate."""

import re
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, get_args

import jax
import jax.numpy as jnp
import optax

from cuqa_jax.errors import InputError
from cuqa_jax.model.probes import Units, unit_gates
from cuqa_jax.model.t5 import T5

Order = Literal["update", "gradient"]

_MASKED_WEIGHT = re.compile(r"(\w+)\.block\.(\d+)\.layer\.\d+\.(\w+)\.(q|k|v|o|wi|wi_0|wi_1|wo)\.weight")
_HEADS = {"SelfAttention": "heads", "EncDecAttention": "cross_heads"}


class MaskState(NamedTuple):
    """As state, importance is an argument of a compiled step, which therefore serves every mask."""

    importance: Any


def scale_by_unimportance(
    importance: Any, spread: Callable[[Any, Any], Any] = lambda importance, updates: importance
) -> optax.GradientTransformation:
    """Multiplies updates by 1 − importance, for any model.

    Example:
        `optax.chain(optax.adamw(1e-4), scale_by_unimportance({"w": np.array([[1.0], [0.2]])}))`

    Args:
        importance: Arrays of values from 0 to 1, which broadcast to the updates.
        spread: Turns `importance` into a tree like the updates, if it is not one.
    """

    def init(params: Any) -> MaskState:
        return MaskState(jax.tree.map(lambda x: jnp.array(x, jnp.float32), importance))

    def update(updates: Any, state: MaskState, params: Any = None) -> tuple[Any, MaskState]:
        by_weight = spread(state.importance, updates)
        return jax.tree.map(lambda u, i: (u * (1 - i)).astype(u.dtype), updates, by_weight), state

    return optax.GradientTransformation(init, update)


def require_fit(importance: Units, model: T5) -> None:
    if jax.tree.map(jnp.shape, importance) != jax.tree.map(jnp.shape, unit_gates(model.arch)):
        raise InputError("The importance was measured on a model of another shape.")


def of_weights(importance: Units, model: T5) -> T5:
    """Each weight's importance, in a shape that broadcasts to it.

    A head owns its rows of Q, K and V and its columns of O, and a neuron its incoming weights.
    Embeddings, position biases and norms belong to no unit.
    """
    require_fit(importance, model)

    def of_weight(name: str, shape: tuple[int, ...]) -> jax.Array:
        if not (match := _MASKED_WEIGHT.fullmatch(name)):
            return jnp.zeros(())
        stack, block, layer, matrix = match.groups()
        if layer not in _HEADS:
            return importance[f"{stack}.{'output' if matrix == 'wo' else 'hidden'}"][int(block), :, None]
        slices = jnp.repeat(importance[f"{stack}.{_HEADS[layer]}"][int(block)], model.arch.d_kv)
        return slices[None, :] if matrix == "o" else slices[:, None]

    return T5(model.arch, of_weight)


def soft_masked(
    optimizer: optax.GradientTransformation, importance: Units, order: Order = "update"
) -> optax.GradientTransformation:
    """An optimiser for a T5 that spares its important units.

    Args:
        order: `update` masks what `optimizer` returns, weight decay included. `gradient` masks what it is
            given, as the authors do; Adam's scaling then undoes nearly all of the mask.
    """
    if order not in get_args(Order):
        raise InputError(f"The order must be update or gradient, not {order!r}.")
    mask = scale_by_unimportance(importance, of_weights)
    return optax.chain(optimizer, mask) if order == "update" else optax.chain(mask, optimizer)
