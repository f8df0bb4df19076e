"""Excel workbooks, with each cell as the text that the sheet shows."""

import datetime
import io
import warnings
from typing import Any

import openpyxl
import xlfmt
from openpyxl.utils.escape import unescape

from cuqa_jax.data.columns import Content
from cuqa_jax.data.options import ReadOptions
from cuqa_jax.data.records import Records, Unreadable, column_key
from cuqa_jax.data.tables import find_header, is_blank, table_records
from cuqa_jax.errors import InputError

# Excel shows its default date formats in each reader's own locale, so they get the unambiguous form.
_LOCAL_DATE_FORMATS = {"mm-dd-yy": "yyyy-mm-dd", "m/d/yy h:mm": "yyyy-mm-dd hh:mm"}


def read_workbook(data: bytes, options: ReadOptions, need: Content) -> Records:
    sheets = _load_sheets(data)
    if options.sheet:
        chosen = {
            name: rows for name, rows in sheets.items() if column_key(name) == column_key(options.sheet)
        }
        if not chosen:
            raise InputError(f"no sheet is named {options.sheet!r}. The sheets are: {', '.join(sheets)}.")
        sheets = chosen
    headers = {name: find_header(rows, options) for name, rows in sheets.items() if rows}
    if not headers:
        return Records()
    enough = max(need, Content.QUESTIONS)
    usable = [
        name
        for name, (content, index) in headers.items()
        if content >= enough and not all(map(is_blank, sheets[name][index + 1 :]))
    ]
    if len(usable) > 1:
        raise InputError(f"several sheets hold questions ({', '.join(usable)}). Pick one with --sheet=NAME.")
    name = usable[0] if usable else max(headers, key=lambda name: headers[name][0])
    rows, index = sheets[name], headers[name][1]
    records = table_records(rows[:index], rows[index], enumerate(rows[index + 1 :], index + 2), options)
    records.unit = "row"
    return records


def _load_sheets(data: bytes) -> dict[str, list[list[str | Unreadable]]]:
    sheets = {}
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which are not read
            workbook = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            for sheet in workbook.worksheets:
                sheet.reset_dimensions()  # some exporters state a size that would cut rows off
                sheets[sheet.title] = [[_shown(cell) for cell in row] for row in sheet.iter_rows()]
    except Exception as error:  # openpyxl passes on whatever the zip and XML parsers raise
        raise InputError(f"is not a readable xlsx workbook ({error}). Save it as xlsx or CSV.") from error
    return sheets


def _shown(cell: Any) -> str | Unreadable:
    value = cell.value
    if value is None:
        return ""
    if cell.data_type == "e":
        return Unreadable(f"is the spreadsheet error {value}")
    if isinstance(value, str):
        return unescape(value)
    if isinstance(value, bool):
        return str(value).upper()
    if cell.number_format in ("General", "@"):
        # All 15 digits that Excel keeps, however narrow the column is.
        return f"{value:.15g}" if isinstance(value, float) else str(value)
    if isinstance(value, datetime.timedelta):
        value /= datetime.timedelta(days=1)
    text = str(xlfmt.format_value(value, _LOCAL_DATE_FORMATS.get(cell.number_format, cell.number_format)))
    if set(text) == {"#"}:
        return Unreadable("is a date or number that its format cannot show; store it as text")
    return text
