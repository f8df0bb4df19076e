import pytest

from cuqa_jax.bench import processes, timing
from cuqa_jax.bench.flops import Weights
from cuqa_jax.model.architecture import Architecture


def test_the_first_run_stands_apart_and_slow_work_is_repeated_less():
    assert timing.median_of([9, 1, 3, 2, 1, 1, 50]) == {"seconds": 1, "runs": 5, "first_seconds": 9}
    assert timing.median_of([30, 20, 99]) == {"seconds": 20, "runs": 1, "first_seconds": 30}


def test_a_small_process_does_not_report_its_parents_memory(tmp_path):
    (script := tmp_path / "small.py").write_text("print('[1, 2]')")
    run = processes.timed(script)
    assert run.result == [1, 2]
    assert run.peak_gb < 0.1


def test_a_token_meets_every_matrix_of_t5_small_once():
    assert sum(Weights.of(Architecture())) == pytest.approx(60_506_624, rel=1e-3)
