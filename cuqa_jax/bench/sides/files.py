"""The files that the sides of a comparison share."""

import dataclasses
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

ONE_AT_A_TIME = 100


@dataclasses.dataclass(frozen=True)
class Files:
    folder: Path
    model: str

    def read(self, name: str) -> Any:
        return json.loads((self.folder / f"{name}.json").read_bytes())

    def questions(self, name: str) -> list[str]:
        return [row["question"] for row in self.read(name)]

    @property
    def store(self) -> Path:
        return self.folder / "store"

    @property
    def adapter(self) -> Path:
        return self.folder / "adapter"


def main(*tasks: Callable[[Files], Any]) -> None:
    """python -m SIDE TASK FOLDER MODEL prints the task's result as JSON."""
    name, folder, model = sys.argv[1:]
    print(json.dumps({task.__name__: task for task in tasks}[name](Files(Path(folder), model))))
