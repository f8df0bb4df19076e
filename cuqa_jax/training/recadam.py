"""RecAdam as an Optax transform."""

import math
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from cuqa_jax.errors import InputError

Annealing = Literal["sigmoid", "linear", "constant"]


class RecAdamState(NamedTuple):
    adam: optax.ScaleByAdamState
    anchor: optax.Params


def recadam(
    learning_rate: float,
    b1: float = 0.9,
    b2: float = 0.999,
    eps: float = 1e-6,
    weight_decay: float = 0.0,
    *,
    gamma: float = 5000.0,
    annealing: Annealing = "sigmoid",
    k: float = 0.5,
    t0: float = 250.0,
    w: float = 1.0,
) -> optax.GradientTransformation:
    """Adam that moves from recalling its first weights θ* to learning the task (Chen et al., 2020).

    With m and v the moments of the task's gradient alone, and t from 1:

        θ′ = θ − λ(t)·η·√(1 − β₂ᵗ)/(1 − β₁ᵗ)·m/(√v + ε)
        θ″ = θ′ − η·(w − λ(t))·γ·(θ′ − θ*)
        θ  ← (1 − η·decay)·θ″

    λ(t) is w/(1 + e^(−k(t − t₀))), w·min(1, t/t₀) or w. θ* is what `init` is given.

        optimizer = optax.chain(optax.clip_by_global_norm(1.0), recadam(1e-4, t0=100))

    Raises:
        InputError: If η·γ·(w − λ(t)) reaches 2 at any step. The pull would then overshoot θ* by at least as
            much as it started from.
    """
    if annealing not in ("sigmoid", "linear", "constant"):
        raise InputError(f"RecAdam's annealing must be sigmoid, linear or constant, not {annealing!r}.")
    if not all(0 <= value < math.inf for value in (learning_rate, gamma, k, t0, w)):
        raise InputError("RecAdam's learning rate, gamma, k, t0 and w must be finite and not negative.")

    def share(t: Any, arrays: Any = jnp) -> Any:
        if annealing == "sigmoid":
            return w * (1 + arrays.tanh(k * (t - t0) / 2)) / 2
        return w * arrays.minimum(1, t / t0) if annealing == "linear" and t0 else w

    # λ never falls, so the pull is strongest at the first step.
    if (strongest := learning_rate * gamma * (w - share(1, np))) >= 2:
        raise InputError(
            f"RecAdam's pull would diverge: learning rate x gamma x (w - lambda) is {strongest:.3g} at the "
            f"first step, and must be below 2. Lower the rate, or gamma to under {2 * gamma / strongest:.4g}."
        )

    def init(params: optax.Params) -> RecAdamState:
        return RecAdamState(optax.scale_by_adam().init(params), jax.tree.map(jnp.copy, params))  # type: ignore[arg-type]

    def update(gradients: Any, state: Any, params: Any = None) -> tuple[optax.Updates, RecAdamState]:
        if params is None:
            raise ValueError("RecAdam needs the parameters: pass them to `update`.")
        t = optax.safe_increment(state.adam.count)
        mu = optax.tree.update_moment(gradients, state.adam.mu, b1, 1)
        nu = optax.tree.update_moment(gradients, state.adam.nu, b2, 2)
        step = share(t) * learning_rate * jnp.sqrt(1 - b2**t) / (1 - b1**t)
        pull = learning_rate * (w - share(t)) * gamma

        def change(theta: jax.Array, anchor: jax.Array, m: jax.Array, v: jax.Array) -> jax.Array:
            moved = -step * m / (jnp.sqrt(v) + eps)
            moved -= pull * (theta - anchor + moved)
            return (moved - learning_rate * weight_decay * (theta + moved)).astype(theta.dtype)

        updates = jax.tree.map(change, params, state.anchor, mu, nu)
        return updates, RecAdamState(optax.ScaleByAdamState(t, mu, nu), state.anchor)

    return optax.GradientTransformation(init, update)
