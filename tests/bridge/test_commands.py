import json
from pathlib import Path

import pytest

from cuqa_jax.bridge import study
from cuqa_jax.bridge.settings import Settings
from cuqa_jax.cli.main import main
from tests.bridge import planted


@pytest.fixture
def cuqa(capsys):
    def cuqa(*arguments, status=0):
        assert main(["bridge", *arguments]) == status
        return capsys.readouterr()

    return cuqa


def test_silver_train_run_and_eval_through_an_endpoint(cuqa, config, server, tmp_path, monkeypatch):
    monkeypatch.setenv("CUQA_LLM_KEY", "made-up-key-123")
    data = f"--data={planted.write_rows(tmp_path / 'q.jsonl', planted.rows(12, seed=1))}"
    llm = ["--llm=gullible", f"--endpoint={server.url}", f"--llm_cache={tmp_path / 'cache.sqlite'}"]
    assert "budget of 5" in cuqa("silver", data, *llm, "--budget=5", status=1).err
    assert [json.loads(line)["score"] for line in cuqa("silver", data, *llm, "--json").out.splitlines()] == [
        1
    ] * 12
    assert len(server.requests) == 12 * 4

    out, files = tmp_path / "bridge", [f"--model={config['model']}", f"--metrics={tmp_path / 'metrics'}"]
    assert "on 12 questions" in cuqa("train", data, *llm, f"--out={out}", *files).out
    assert not any(b"made-up-key" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    lines = (tmp_path / "metrics" / "metrics.jsonl").read_text().splitlines()
    assert {json.loads(line)["series"] for line in lines} == {"supervised", "drawn", "reinforcement"}

    chosen = [
        json.loads(line) for line in cuqa("run", data, f"--bridge={out}", *llm, "--json").out.splitlines()
    ]
    assert [one["answer"] for one in chosen] == planted.gullible([one["prompt"] for one in chosen])
    printed = cuqa("eval", data, *llm, f"--bridge={out}", "--json").out
    assert all({"exact_match", "prompt_tokens"} <= set(result) for result in json.loads(printed).values())
    assert (
        "order moves the reward by 0.000, and selection by 1.000"
        in cuqa("eval", data, *llm, f"--bridge={out}").out
    )

    (tmp_path / "planted.json").write_text(printed)
    study.plot(tmp_path / "plot.png", [tmp_path / "planted.json"])
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_run_retrieves_from_a_corpus(cuqa, trained, tmp_path):
    (tmp_path / "q.txt").write_text("what is the capital\n")
    (tmp_path / "c.txt").write_text("capital rumour says pink\nthe capital is red\nwho runs the capital\n")
    given = ["run", f"--data={tmp_path / 'q.txt'}", f"--bridge={trained}"]
    assert cuqa(*given, f"--corpus={tmp_path / 'c.txt'}").out.endswith(": the capital is red\n")
    assert "needs --corpus" in cuqa(*given, "--retriever=bm25", status=1).err
    assert "needs --llm" in cuqa(*given, "--budget=1", status=1).err


def test_the_studys_parts_share_no_question(tmp_path):
    file = planted.write_rows(tmp_path / "q.jsonl", planted.rows(40, seed=1))
    study.split(tmp_path / "parts", [file, file])
    parts = [path.read_text().splitlines() for path in (tmp_path / "parts").iterdir()]
    questions = [json.loads(line)["question"] for part in parts for line in part]
    assert all(parts)
    assert len(questions) == len(set(questions)) == 40


@pytest.mark.parametrize("name", ["nq", "hotpotqa", "two_cores"])
def test_the_shipped_configurations_load(name):
    assert (
        Settings().configured(Path(__file__).parents[2] / "configs" / "bridge" / f"{name}.toml") != Settings()
    )
