"""From the bytes of a file to its records, whatever its format."""

import gzip
import logging
import re
import zlib
from pathlib import PurePath

from bs4.dammit import UnicodeDammit

from cuqa_jax.data.columns import Content, match_columns
from cuqa_jax.data.csv_files import find_layout, read_csv
from cuqa_jax.data.json_files import read_json
from cuqa_jax.data.options import ReadOptions
from cuqa_jax.data.records import Records, column_key, from_items
from cuqa_jax.errors import InputError

_CODE_FENCE = re.compile(r"\A(\s*)```\w*(\n.*\n)```\s*\Z", re.DOTALL)
_JSON_START = re.compile(r'\s*(\{\s*"|\[\s*[{\["])')


def parse_file(data: bytes, name: str, options: ReadOptions, need: Content) -> Records:
    if data.startswith(b"\x1f\x8b"):
        try:
            data = gzip.decompress(data)
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"is a damaged gzip file ({error}).") from error
    if data.startswith(b"PAR1"):
        from cuqa_jax.data.parquet_files import read_parquet

        return read_parquet(data)
    if data.startswith(b"PK\x03\x04"):
        from cuqa_jax.data.workbooks import read_workbook

        return read_workbook(data, options, need)
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError("is an old or password-protected Office file. Save it as plain xlsx or CSV.")

    if not data:
        return Records()
    text = _decode(data, name, options.encoding).replace("\r\n", "\n").replace("\r", "\n")
    text = _CODE_FENCE.sub(r"\1\2", text)
    if not text.strip():
        return Records()
    suffix = PurePath(name.lower().removesuffix(".gz")).suffix
    is_table = suffix in (".csv", ".tsv")
    if suffix in (".json", ".jsonl", ".ndjson") or (_JSON_START.match(text) and not is_table):
        return read_json(text, options)
    lines = text.split("\n")
    if is_table or need is Content.FACTS or _has_header(lines, options):
        return read_csv(lines, options)
    return _read_question_lines(lines, options)


def _decode(data: bytes, name: str, encoding: str | None) -> str:
    if encoding:
        try:
            return data.decode(encoding).removeprefix("\ufeff")
        except (LookupError, UnicodeError) as error:
            raise InputError(f"cannot be read with --encoding={encoding} ({error}).") from error
    decoded = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"])
    if decoded.contains_replacement_characters:
        raise InputError("is not text in a known encoding. Save it as UTF-8, or pass --encoding=NAME.")
    if not str(decoded.original_encoding).startswith("utf"):
        logging.getLogger(__name__).warning(
            "%s is not UTF-8 and was read as %s. If that is wrong, pass --encoding=NAME.",
            name,
            decoded.original_encoding,
        )
    return decoded.unicode_markup or ""


def _has_header(lines: list[str], options: ReadOptions) -> bool:
    """Whether a text file is a table. Among plain questions, a lone column name is just a word."""
    content, index, separator = find_layout(lines, options)
    if content is Content.FACTS:
        return True
    is_first = not any(line.strip() for line in lines[:index])
    has_columns = separator in lines[index] or content is Content.QUESTIONS_OR_IDS
    return content > Content.NOTHING and is_first and has_columns


def _read_question_lines(lines: list[str], options: ReadOptions) -> Records:
    numbered = [(number, line) for number, line in enumerate(lines, 1) if line.strip()]
    heading = match_columns([column_key(numbered[0][1])], options).question
    if heading:
        return Records({number: {heading: line} for number, line in numbered[1:]})
    return from_items(numbered, "line")
