"""How much each attention head and feed-forward neuron matters, from the gradients of virtual gates."""

import functools
import os
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from cuqa_jax import hosts, sharding
from cuqa_jax.errors import InputError, ModelError
from cuqa_jax.model import seq2seq
from cuqa_jax.model.probes import Probe, Units, unit_gates
from cuqa_jax.model.t5 import T5
from cuqa_jax.training import supervised

FILE = "importance.npz"
DROPOUT = 0.1

# (gates, model, batch, key) -> a mean over the batch's targets
GateLoss = Callable[[Units, T5, seq2seq.Batch, jax.Array], jax.Array]


def dropout_divergence(gates: Units, model: T5, batch: seq2seq.Batch, key: jax.Array) -> jax.Array:
    """The KL divergence between two dropout passes: a proxy for general knowledge that needs no old data."""

    def log_probs(key: jax.Array) -> jax.Array:
        return jax.nn.log_softmax(seq2seq.logits(model, batch, Probe(key, DROPOUT, gates)))

    first, second = jax.vmap(log_probs)(jax.random.split(key))
    return jnp.mean(jnp.sum(jnp.exp(first) * (first - second), axis=-1), where=batch.segments >= 0)


def cross_entropy(gates: Units, model: T5, batch: seq2seq.Batch, key: jax.Array) -> jax.Array:
    """The language-model loss: what a domain that has been learned depends on."""
    losses = supervised.token_losses(seq2seq.logits(model, batch, Probe(gates=gates)), batch)
    return jnp.mean(losses, where=batch.segments >= 0)


@functools.partial(jax.jit, static_argnames=("loss", "dtype"))
def gate_gradients(loss: GateLoss, model: T5, batch: seq2seq.Batch, key: jax.Array, dtype: str) -> Units:
    """∂loss/∂gate, with every gate at 1."""
    gates = jax.tree.map(jnp.asarray, unit_gates(model.arch))
    return jax.grad(loss)(gates, seq2seq.in_precision(model, dtype), batch, key)


def normalised(raw: np.ndarray) -> np.ndarray:
    """|tanh| of each layer's standard scores, so unusually unimportant units are protected too."""
    spread = raw.std(axis=-1, keepdims=True)
    scores = (raw - raw.mean(axis=-1, keepdims=True)) / np.where(spread > 0, spread, 1)
    return np.abs(np.tanh(scores)).astype(np.float32)


def measure(
    model: T5, batches: Iterable[seq2seq.Batch], dtype: str, seed: int, loss: GateLoss = dropout_divergence
) -> Units:
    """Each unit's importance, from 0 to 1: the normalised mean over `batches` of |∂loss/∂gate|."""
    layout, total = sharding.Layout.of(model), None
    for number, batch in enumerate(batches):
        key = layout.replicate(np.asarray(jax.random.fold_in(jax.random.PRNGKey(seed), number)))
        gradients = gate_gradients(loss, model, layout.split(batch), key, dtype)
        sizes = jax.tree.map(lambda x: np.abs(sharding.fetch(x), dtype=np.float64), gradients)
        total = sizes if total is None else jax.tree.map(np.add, total, sizes)
    if total is None:
        raise InputError("Importance cannot be measured without any text.")
    return jax.tree.map(normalised, total)


def accumulated(*measured: Units | None) -> Units:
    """The element-wise maximum: a unit stays protected once any domain has needed it."""
    return jax.tree.map(lambda *each: np.max(each, axis=0), *(units for units in measured if units))


def save(units: Units, folder: str | os.PathLike[str]) -> None:
    """Writes importance beside a model's weights."""
    if not hosts.number():
        np.savez(Path(folder) / FILE, **units)


def load(folder: str | os.PathLike[str]) -> Units | None:
    """The importance saved with the model in `folder`, if there is any."""
    if not (path := Path(folder) / FILE).exists():
        return None
    try:
        with np.load(path) as saved:
            units = {name: saved[name].astype(np.float32) for name in saved}
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise ModelError(f"{path} is damaged. Delete it to measure importance afresh.") from error
    if not all(((values >= 0) & (values <= 1)).all() for values in units.values()):
        raise ModelError(f"{path} holds values that are not between 0 and 1.")
    return units
