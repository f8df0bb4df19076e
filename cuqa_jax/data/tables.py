"""Rows of cells under a header: what CSV files and spreadsheets have in common."""

from collections.abc import Iterable, Sequence
from typing import Any

from cuqa_jax.data.columns import Content, match_columns
from cuqa_jax.data.options import ReadOptions
from cuqa_jax.data.records import Records, column_key, to_fields
from cuqa_jax.rows import Problem

HEADER_SEARCH_ROWS = 100

Cells = Sequence[Any]


def is_blank(cells: Iterable[Any]) -> bool:
    return all(cell is None or (isinstance(cell, str) and not cell.strip()) for cell in cells)


def find_header(rows: Sequence[Cells], options: ReadOptions) -> tuple[Content, int]:
    """What the best header offers, and its index. With no known name, it is the first row of most cells."""

    def merit(index: int) -> tuple[Content, int]:
        names = {column_key(cell) for cell in rows[index]} - {""}
        content = match_columns(names, options).content
        return content, 0 if content is Content.FACTS else len(names)

    best = max(range(min(len(rows), HEADER_SEARCH_ROWS)), key=merit)
    return merit(best)[0], best


def table_records(
    above: Sequence[Cells], header: Cells, body: Iterable[tuple[int, Cells]], options: ReadOptions
) -> Records:
    """Names the cells of `body`. The rows `above` the header are a title, unless they look like facts."""
    names = [column_key(cell) for cell in header]
    columns = match_columns(names, options)
    records = Records(names=names, all_text=True)
    for line, cells in enumerate(above, 1):
        fields = to_fields(zip(names, cells, strict=False))
        if str(fields.get(columns.question or "")).strip().endswith("?") and not is_blank(cells[1:]):
            records.problems.append(Problem(line, "is above the header"))
    for line, cells in body:
        repeats_header = all(column_key(cell) == name for cell, name in zip(cells, names, strict=False))
        if not repeats_header:  # files joined end to end keep their headers
            records.fields[line] = to_fields(zip(names, cells, strict=False))
    return records
