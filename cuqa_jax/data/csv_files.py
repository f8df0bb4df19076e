"""CSV and TSV, with whichever separator makes sense of the header."""

import csv
import re
from collections.abc import Iterator, Sequence

from cuqa_jax.data.columns import Content
from cuqa_jax.data.options import ReadOptions
from cuqa_jax.data.records import Records
from cuqa_jax.data.tables import HEADER_SEARCH_ROWS, find_header, is_blank, table_records
from cuqa_jax.rows import Problem

# The tab comes first so that it wins a one-column file, whose commas are then text.
_SEPARATORS = "\t,;|"


def find_layout(lines: Sequence[str], options: ReadOptions) -> tuple[Content, int, str]:
    """What the header offers, the index of its line, and the separator."""

    def merit(separator: str) -> tuple[Content, int, int]:
        rows = [_split_line(line, separator) for line in lines[:HEADER_SEARCH_ROWS]]
        content, index = find_header(rows, options)
        return content, len(rows[index]), index

    separator = max(_SEPARATORS, key=lambda separator: merit(separator)[:2])
    content, _, index = merit(separator)
    return content, index, separator


def read_csv(lines: Sequence[str], options: ReadOptions) -> Records:
    _, start, separator = find_layout(lines, options)
    rows = dict(_parse(lines, start, separator))
    header = rows.pop(start + 1) or _split_line(lines[start], separator)
    problems = [Problem(line, "has a quote that is not closed") for line in rows if rows[line] is None]
    body = {line: cells for line, cells in rows.items() if cells and not is_blank(cells)}

    named = max((index + 1 for index, name in enumerate(header) if name.strip()), default=0)
    # An unquoted separator can push an empty last cell out, so spare empty cells are suspect too,
    # unless every row has them or there is no optional column to leave empty.
    widest = max(len(header), min(map(len, body.values()), default=0))
    for line, cells in list(body.items()):
        if len(cells) > named and (not is_blank(cells[named:]) or (named > 2 and len(cells) > widest)):
            reason = f"has more cells than the header; put text that holds {separator!r} in double quotes"
            problems.append(Problem(line, reason))
            del body[line]

    above = [_split_line(line, separator) for line in lines[:start]]
    records = table_records(above, header, body.items(), options)
    records.problems += problems
    return records


def _parse(lines: Sequence[str], start: int, separator: str) -> Iterator[tuple[int, list[str] | None]]:
    """Yields line numbers and cells. An unclosed quote gives None, and costs only its own line."""
    width = len(_split_line(lines[start], separator))
    while start < len(lines):
        rest = (lines[index] + "\n" for index in range(start, len(lines)))
        reader = csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=True)
        first = start
        try:
            for cells in reader:
                end = first + reader.line_num
                if end - start > 1 and _swallows_rows(cells, lines[start:end], separator, width):
                    break
                yield start + 1, cells
                start = end
            else:
                return
        except csv.Error:
            pass
        cells = _split_line(lines[start], separator)
        unclosed = any(cell.startswith('"') and cell.count('"') % 2 for cell in cells)
        yield start + 1, None if unclosed else cells
        start += 1


def _swallows_rows(cells: Sequence[str], lines: Sequence[str], separator: str, width: int) -> bool:
    """Whether one quoted cell has swallowed whole rows, rather than holding line breaks."""
    if any(f"?{separator}" in cell.partition("\n")[2] for cell in cells):
        return True
    # In prose a space follows a comma; between cells it seldom does.
    counts = [line.count(separator) - line.count(f"{separator} ") for line in lines if line.strip()]
    return width > 1 and min(counts) >= width - 1


def _split_line(line: str, separator: str) -> list[str]:
    """Splits one line as people type it. The csv module would drop the quotes of `"Emma" is by whom?`."""
    end = re.escape(separator)
    cells = re.findall(rf' *(?:"((?:[^"]|"")*+)" *|([^{end}]*)){end}', line + separator)
    return [quoted.replace('""', '"') or plain for quoted, plain in cells]
