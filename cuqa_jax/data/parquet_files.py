"""Parquet files."""

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cuqa_jax.data.records import Records, to_fields
from cuqa_jax.errors import InputError


def read_parquet(data: bytes) -> Records:
    try:
        table = pq.ParquetFile(pa.BufferReader(data)).read()
        columns = [_floats_as_text(column).to_pylist() for column in table.columns]
    except (pa.ArrowException, OSError, ValueError) as error:
        raise InputError(f"is not a readable Parquet file ({error}).") from error
    names = table.column_names
    rows = (to_fields(zip(names, values, strict=True)) for values in zip(*columns, strict=True))
    return Records(dict(enumerate(rows, 1)), unit="row")


def _floats_as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Arrow writes 1984.0 as 1984 and a 32-bit 0.1 as 0.1; Python would not."""
    if not pa.types.is_floating(column.type):
        return column
    return pc.if_else(pc.is_nan(column), None, column.cast(pa.string()))
