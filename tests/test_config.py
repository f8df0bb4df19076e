from pathlib import Path

import pytest

from cuqa_jax import InputError
from cuqa_jax.config import PRESETS
from cuqa_jax.config_files import read_config, resolve

CONFIGS = Path(__file__).parents[1] / "configs"


@pytest.mark.parametrize("path", sorted(CONFIGS.glob("*.toml")), ids=lambda path: path.stem)
def test_shipped_configs_resolve(path):
    config = read_config(path)
    config.pop("model", None)
    settings = resolve(config, None)
    assert settings == PRESETS.get(path.stem, settings)
    assert all(settings.flat()[name] == value for name, value in config.items() if name != "preset")


@pytest.mark.parametrize(
    "changes",
    [
        {"plugin.rnak": 1},
        {"plugin.rank": -1},
        {"plugin.rank": 1.5},
        {"plugin.rank": True},
        {"plugin.placement": "k"},
        {"plugin.cumulative": "no"},
        {"preset": "best"},
    ],
)
def test_a_bad_setting_is_named(changes):
    with pytest.raises(InputError, match=next(iter(changes))):
        resolve(changes, None)


def test_a_store_keeps_what_its_phases_share():
    assert resolve({"plugin.rank": 8}, PRESETS["paper"]).plugin.cumulative
    with pytest.raises(InputError, match="cannot become"):
        resolve({"preset": "paper"}, PRESETS["default"])
