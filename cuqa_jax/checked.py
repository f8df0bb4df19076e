"""Settings whose values are checked: frozen dataclasses, changed by dotted name."""

import dataclasses
import math
import typing
from collections.abc import Mapping
from typing import Any, Self

from cuqa_jax.errors import InputError


def within(default: float, low: float, high: float = math.inf) -> Any:
    """A number's field."""
    return dataclasses.field(default=default, metadata={"range": (low, high)})


@dataclasses.dataclass(frozen=True)
class Checked:
    """Each field is a number `within` a range, a bool, a str, a Literal, or a dataclass of such fields."""

    def flat(self) -> dict[str, Any]:
        """Every setting under its dotted name."""
        return flatten(dataclasses.asdict(self))

    def override(self, changes: Mapping[str, Any]) -> Self:
        """A copy with checked changes, given by dotted name: `{"plugin.rank": 64}`."""
        settings, known = self, self.flat()
        for name, value in changes.items():
            if name not in known:
                raise InputError(f"There is no setting {name!r}. The settings are: {', '.join(known)}.")
            settings = _replace(settings, name.split("."), name, value)
        return settings


def flatten(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return flat


def _replace(section: Any, path: list[str], name: str, value: Any) -> Any:
    key, *deeper = path
    if deeper:
        value = _replace(getattr(section, key), deeper, name, value)
    else:
        _check(name, value, section.__dataclass_fields__[key])
    return dataclasses.replace(section, **{key: value})


def _check(name: str, value: Any, field: dataclasses.Field[Any]) -> None:
    if field.type is bool:
        valid, wanted = isinstance(value, bool), "true or false"
    elif field.type is str:
        valid, wanted = isinstance(value, str), "text"
    elif choices := typing.get_args(field.type):
        valid, wanted = value in choices, f"one of {', '.join(choices)}"
    else:
        low, high = field.metadata["range"]
        valid = type(value) in (int, field.type) and math.isfinite(value) and low <= value <= high
        wanted = f"{'a whole number' if field.type is int else 'a number'} from {low} to {high}"
    if not valid:
        raise InputError(f"{name} must be {wanted}, not {value!r}.")
