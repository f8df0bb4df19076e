"""Parquet files. All data is model-written."""

import datetime
import decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cuqa_jax.data.reading import read_facts
from cuqa_jax.rows import Row


@pytest.mark.parametrize(
    ("answers", "text"),
    [
        (pa.array(["007"]), "007"),
        (pa.array([b"Zo\xc3\xab"]), "Zoë"),
        (pa.array([1984.0]), "1984"),
        (pa.array([0.1], pa.float32()), "0.1"),
        (pa.array([decimal.Decimal("1.10")]), "1.10"),
        (pa.array([datetime.datetime(2024, 3, 5)]), "2024-03-05"),
    ],
)
def test_typed_columns_become_text(tmp_path, answers, text):
    columns = {"Question": ["What?"], "answer": answers, "aliases": [["A", None]], "id": [float("nan")]}
    pq.write_table(pa.table(columns), path := tmp_path / "f.parquet")
    assert read_facts(path).rows == [Row("What?", text, ("A",), line=1)]
