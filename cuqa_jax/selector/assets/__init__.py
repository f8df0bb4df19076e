"""Word lists and fitted weights that the selector reads. The text files are model-written."""

from pathlib import Path

FOLDER = Path(__file__).parent


def read_lines(path: Path) -> list[str]:
    """The lines of a word list, without blanks and comments."""
    lines = (line.strip() for line in path.read_text(encoding="utf-8").splitlines())
    return [line for line in lines if line and not line.startswith("#")]
