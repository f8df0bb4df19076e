import json
import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from cuqa_jax import InputError
from cuqa_jax.training.recadam import recadam

WORKED = [(0.9669470526, -1.9669463558), (0.9252991377, -1.9252657428), (0.8735788499, -1.8734168242)]


def path(optimizer, steps=3):
    theta = jnp.array([1.0, -2.0])
    state, points = optimizer.init(theta), []
    for _ in range(steps):
        updates, state = optimizer.update(theta - jnp.array([0.0, 1.0]), state, theta)
        theta = optax.apply_updates(theta, updates)
        points.append(np.asarray(theta))
    return points


@pytest.mark.parametrize("chained", [False, True])
def test_the_worked_example(chained):
    optimizer = recadam(0.1, gamma=2, k=0.5, t0=2)
    with jax.enable_x64():
        points = path(optax.chain(optax.clip_by_global_norm(100), optimizer) if chained else optimizer)
    np.testing.assert_allclose(points, WORKED, atol=1e-10, rtol=0)


def test_without_annealing_it_is_adamw():
    ours = path(recadam(0.01, eps=1e-12, weight_decay=0.1, annealing="constant"))
    np.testing.assert_allclose(ours, path(optax.adamw(0.01, eps=1e-12, weight_decay=0.1)), atol=1e-4)


def test_linear_annealing_starts_at_its_share_of_a_step():
    (first,) = path(recadam(0.1, eps=1e-12, gamma=0, annealing="linear", t0=4), steps=1)
    np.testing.assert_allclose(first, [0.975, -1.975], atol=1e-5)


@pytest.mark.parametrize("settings", [{"learning_rate": 4e-4}, {"learning_rate": 1e-3, "t0": 10}])
def test_a_diverging_pull_is_refused(settings):
    with pytest.raises(InputError, match="would diverge"):
        recadam(**settings)


def test_the_authors_settings_stay_near_the_anchor():
    assert np.abs(np.array(path(recadam(4e-4, t0=10), steps=30)) - [1, -2]).max() < 0.02


def test_sharded_weights_follow_the_same_path_and_keep_their_state_split():
    script = """
import json, jax, numpy as np, optax
from cuqa_jax.sharding import Layout
from cuqa_jax.training.recadam import recadam
theta, goal = Layout.over().split((np.float32([1, -2]), np.float32([0, 1])))
optimizer = optax.chain(optax.clip_by_global_norm(100), recadam(0.1, gamma=2, t0=2))
state = optimizer.init(theta)
for _ in range(3):
    updates, state = jax.jit(optimizer.update)(theta - goal, state, theta)
    theta += updates
print(json.dumps([theta.tolist(), [x.addressable_shards[0].data.size for x in jax.tree.leaves(state)]]))
"""
    env = os.environ | {"JAX_NUM_CPU_DEVICES": "2", "JAX_PLATFORMS": "cpu"}
    theta, sizes = json.loads(subprocess.check_output([sys.executable, "-c", script], env=env))
    np.testing.assert_allclose(theta, WORKED[-1], atol=1e-5)
    assert set(sizes) == {1}
