import gzip
import json
from pathlib import Path

import pytest

from cuqa_jax.cli.main import main
from cuqa_jax.config_files import read_config
from cuqa_jax.errors import InputError
from cuqa_jax.posttraining import comparison, domains, summary
from cuqa_jax.posttraining.settings import Comparison

CONFIG = {
    "domains": "pubmed",
    "methods": "base,update,random",
    "seeds": 2,
    "scored_windows": 16,
    "posttraining": {"steps": 30, "length": 32, "batch_size": 4, "importance_batches": 2, "scorings": 2},
    "task": {"steps": 2},
}


@pytest.fixture
def data(tmp_path, sentences):
    """Model-written files in the public sets' forms."""
    files = {
        "unlabelled/pubmedqa_ori_pqal.json": json.dumps(
            {i: {"CONTEXTS": [text], "LONG_ANSWER": text} for i, text in enumerate(sentences(100))}
        ),
        "restaurant/Restaurants_Train.xml.seg": "".join(f"the $T$ {i}\nplum\n1\n" for i in range(20)),
        "restaurant/Restaurants_Test_Gold.xml.seg": "the $T$\nteal\n0\n",
    }
    for split, count in (("train", 80), ("dev", 5), ("test", 18)):
        rows = (json.dumps({"text": text, "label": "AB"[i % 2]}) for i, text in enumerate(sentences(count)))
        files[f"chemprot/{split}.jsonl"] = "\n".join(rows)
    for i, name in enumerate(("dev.0", "dev.1", "test.0", "test.1")):
        files[f"unlabelled/yelp.{name}"] = "\n".join(sentences(20 + i % 2))
    for name, text in files.items():
        path = tmp_path / "data" / "domains" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    passages = (json.dumps({"ctxs": [{"text": text}]}) for text in sentences(201, "who is the capital of"))
    (tmp_path / "data" / "nq").mkdir()
    (tmp_path / "data/nq/nq-open-oracle.jsonl.gz").write_bytes(gzip.compress("\n".join(passages).encode()))
    return tmp_path / "data"


def test_the_comparison_reports_each_method_and_redoes_only_missing_runs(data, small_model, tmp_path, capsys):
    out = tmp_path / "out"
    base, update, random = rows = comparison.compare(data, out, model=small_model, config=CONFIG)
    assert (
        max(update.domain_loss.mean, random.domain_loss.mean) == update.matched_loss < base.domain_loss.mean
    )
    assert update.domain_loss != random.domain_loss
    assert base.rise is None
    assert all(row.macro_f1.deviation is not None for row in rows)
    assert len(json.loads((out / "results.json").read_text())["rows"]) == 3
    assert {path.name for path in out.glob("*.png")} == {"losses.png", "importance_pubmed.png"}

    lost, *kept = sorted(out.glob("runs-*/*.json"))
    times = [path.stat().st_mtime_ns for path in kept]
    lost.unlink()
    flags = [f"--config.{name}={value}" for name, value in read_config(CONFIG).items()]
    assert (
        main(["posttrain", "compare", f"--data_dir={data}", f"--out={out}", f"--model={small_model}", *flags])
        == 0
    )
    assert capsys.readouterr().out.splitlines()[2:] == [row.as_markdown() for row in rows]
    assert [path.stat().st_mtime_ns for path in kept] == times
    with pytest.raises(InputError, match="other data or settings"):
        comparison.compare(data, out, model=small_model, config=CONFIG | {"seeds": 3})


@pytest.mark.parametrize("name", ["pubmed", "restaurant"])
def test_training_development_and_test_data_are_apart(data, name):
    dev, test = (domains.load(data, name, split) for split in ("dev", "test"))
    assert (dev.text, dev.task) == (test.text, test.task)
    for parts in ((dev.text, dev.held_out, test.held_out), (dev.task, dev.held_out_task, test.held_out_task)):
        assert all(parts)
        assert len(set().union(*parts)) == sum(map(len, parts))


def test_rises_are_read_off_at_the_loss_that_every_run_reaches():
    def run(method, domain, general):
        return summary.Run("d", method, 0, {"domain": domain, "general": general}, [0.5, 0.7], [1.0])

    runs = [
        run("none", [5, 4, 2, 3.5], [1, 2, 4, 9]),
        run("update", [5, 3, 3.2], [1, 1.5, 2]),
        run("base", [5], [1]),
    ]
    plain, masked, _ = summary.rows(runs)
    assert (plain.matched_loss, plain.rise.mean, masked.rise.mean) == (3, 2, 0.5)
    assert plain.as_markdown() == "| d | none | 3.500 | 9.000 | 2.000 | 60.0 ± 14.1 | 100.0 |"


def test_the_shipped_configs_compare_all_methods_on_the_test_split():
    files = list((Path(__file__).parents[2] / "configs" / "posttrain").glob("*.toml"))
    assert files
    for plan in (Comparison().override(read_config(file)) for file in files):
        assert (plan.methods, plan.split, plan.seeds) == (Comparison.methods, "test", 3)


def test_nothing_is_matched_when_a_run_never_improves():
    curves = {"none": [5, 6], "update": [5, 4]}
    runs = [summary.Run("d", m, 0, {"domain": c, "general": [1, 2]}, [1], [1]) for m, c in curves.items()]
    assert [(row.matched_loss, row.rise) for row in summary.rows(runs)] == [(None, None)] * 2
