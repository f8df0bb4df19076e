"""A store's operations, and the state that they add up to."""

import dataclasses
import datetime
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from cuqa_jax.errors import StoreError

Kind = Literal["update", "retract", "rollback", "drop", "restore", "undo", "compact"]


class Ref(NamedTuple):
    """A fact: its phase, and its place there."""

    phase: int
    fact: int


# For one phase: each older fact that it supersedes, with the place of the fact that does.
Links = dict[Ref, int]


def _now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")


@dataclasses.dataclass(frozen=True)
class Operation:
    """One entry of the log. It holds no fact's text, so that compacting can erase a fact and keep the log.

    Attributes:
        active: The phases in use afterwards.
        phase: The phase that it made or named.
        retracted: The facts that it took out.
        links: New links for the phases whose earlier phases changed.
    """

    kind: Kind
    active: tuple[int, ...]
    phase: int | None = None
    name: str | None = None
    source: str | None = None
    sha256: str | None = None
    counts: Mapping[str, int] = dataclasses.field(default_factory=dict)
    exact_match: float | None = None
    retracted: tuple[Ref, ...] = ()
    links: Mapping[int, Links] = dataclasses.field(default_factory=dict)
    time: str = dataclasses.field(default_factory=_now)

    def to_json(self) -> dict[str, Any]:
        links = {
            str(phase): [[*old, new] for old, new in pairs.items()] for phase, pairs in self.links.items()
        }
        return vars(self) | {"links": links}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Operation":
        links = {int(phase): {Ref(p, f): new for p, f, new in rows} for phase, rows in saved["links"].items()}
        retracted = tuple(Ref(*ref) for ref in saved["retracted"])
        return dataclasses.replace(
            cls(**saved), active=tuple(saved["active"]), retracted=retracted, links=links
        )


@dataclasses.dataclass(frozen=True)
class State:
    """Everything that decides the answers, given the phases' files."""

    active: tuple[int, ...] = ()
    retracted: frozenset[Ref] = frozenset()
    links: Mapping[int, Links] = dataclasses.field(default_factory=dict)

    def keeping(self, active: Sequence[int]) -> "State":
        return dataclasses.replace(self, active=tuple(active))

    def identity(self) -> str:
        """Equal for states that give the same answers."""
        links = [(phase, sorted(self.links.get(phase, {}).items())) for phase in self.active]
        return repr((links, sorted(ref for ref in self.retracted if ref.phase in self.active)))


@dataclasses.dataclass(frozen=True)
class History:
    operations: tuple[Operation, ...] = ()

    @property
    def next_phase(self) -> int:
        return max((operation.phase or 0 for operation in self.operations), default=0) + 1

    def in_force(self) -> list[int]:
        """The places of the operations that count: those from the latest compaction on, unless undone."""
        places: list[int] = []
        for place, operation in enumerate(self.operations):
            if operation.kind == "undo":
                places.pop()
            elif operation.kind == "compact":
                places = [place]
            else:
                places.append(place)
        return places

    def state(self) -> State:
        operations = [self.operations[place] for place in self.in_force()]
        return State(
            operations[-1].active if operations else (),
            frozenset(ref for operation in operations for ref in operation.retracted),
            {phase: links for operation in operations for phase, links in operation.links.items()},
        )

    def as_of(self, phase: int) -> State:
        """The state just after `phase` was made. Phase 0 is the base model."""
        if phase == 0:
            return State()
        made = [
            i
            for i, op in enumerate(self.operations)
            if op.phase == phase and op.kind in ("update", "compact")
        ]
        if not made:
            known = f"the latest is {self.next_phase - 1}" if self.next_phase > 1 else "it has none yet"
            raise StoreError(f"The store has no phase {phase}: {known}.")
        if any(operation.kind == "compact" for operation in self.operations[made[0] + 1 :]):
            raise StoreError(f"Phase {phase} was erased when the store was compacted.")
        return History(self.operations[: made[0] + 1]).state()

    def active_after_rollback(self, phase: int) -> tuple[int, ...]:
        """The phases up to `phase`. If that one is out of use, it returns with those that it was made on."""
        then, now = self.as_of(phase).active, self.state().active
        if phase in now:
            return tuple(number for number in now if number <= phase)
        operations = [self.operations[place] for place in self.in_force()]
        dropped = {operation.phase for operation in operations if operation.kind == "drop"} - {phase, *now}
        return tuple(number for number in then if number not in dropped)
