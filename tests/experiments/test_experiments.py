import json
from pathlib import Path

import numpy as np
import pytest

from cuqa_jax import InputError
from cuqa_jax.cli.main import main
from cuqa_jax.config import DecodingSettings
from cuqa_jax.experiments import knowledge, running
from cuqa_jax.experiments.learners import Development, Learned, Reply, Setup
from cuqa_jax.experiments.plans import DataSettings, read_plan
from cuqa_jax.metrics import forgets_per_update
from cuqa_jax.rows import Row
from cuqa_jax.training import preemption
from tests.samples import COLOURS, PLACES

CONFIGS = Path(__file__).parents[2] / "configs/experiments"
CONFIG = """
extends = "{configs}/methods.toml"
model = "{model}"
runs = ["fine_tuning", "lora", "paper_k_adapter", "retrieval", "default", "parrot"]
decoding.answer_tokens = 12
source = {{ learning_rate = 5e-3, batch_rows = 3 }}

[files]
source = "source.json"
source_paraphrases = "source_p.json"
target = "target.json"
target_paraphrases = "target_p.json"

[methods]
fine_tuning = {{ learning_rate = 5e-3, batch_rows = 3, epochs = 20, score_every = 20 }}
lora.training = {{ max_rounds = 30, learning_rate = 3e-3 }}
lora.plugin = {{ rank = 8, alpha = 32 }}
lora.score_every = 30
paper_k_adapter = {{ training = {{ max_rounds = 60, learning_rate = 5e-3 }}, score_every = 60 }}
parrot = {{ kind = "{module}:Parrot" }}
"""


class Parrot:
    """A method from outside the package, which knows only the very questions that it was taught."""

    def __init__(self, setup, settings):
        self.known = {}

    def learn(self, phase, rows, dev):
        self.known |= {row.question: row.answer for row in rows}
        return Learned(0)

    def answer(self, questions):
        return [Reply(self.known.get(question, "")) for question in questions]


@pytest.fixture(scope="module")
def folder(tmp_path_factory, tiny_model):
    folder = tmp_path_factory.mktemp("experiments")
    for name, topic, shift in (("source", "capital", 0), ("target", "motto", 3)):
        for suffix, wording in (("", "What is the {} of {}?"), ("_p", "Name the {} of {}")):
            rows = [
                {
                    "question": wording.format(topic, place),
                    "answer": COLOURS[(i + shift) % 8],
                    "id": f"{name}-{place}",
                }
                for i, place in enumerate(PLACES[:6])
            ]
            (folder / f"{name}{suffix}.json").write_text(json.dumps(rows))
    (folder / "tiny.toml").write_text(CONFIG.format(configs=CONFIGS, model=tiny_model, module=__name__))
    return folder


def run(folder, out="out", **changes):
    report = running.run_experiment(folder / "tiny.toml", folder, folder / out, changes=changes)
    assert report.with_suffix(".png").read_bytes().startswith(b"\x89PNG")
    results = json.loads(report.with_suffix(".json").read_bytes())["results"]
    return {result["method"]: result for result in results}, report.read_text()


def test_every_kind_of_method_runs_and_only_the_gated_ones_remember(folder):
    results, table = run(folder)
    scores = {name: result["scores"] for name, result in results.items()}
    assert (scores["base"]["K_s"], scores["base"]["F/U"]) == (1, None)
    assert (scores["default"]["K_s"], scores["default"]["K_t"], scores["default"]["F/U"]) == (1, 1, 0)
    assert scores["fine_tuning"]["F/U"] > 0 < scores["lora"]["F/U"]
    assert scores["paper_k_adapter"]["K_t"] > scores["base"]["K_t"]
    assert scores["retrieval"]["K_t"] == 1
    assert [scores["parrot"][name] for name in ("K_s", "P_s", "K_t", "P_t")] == [0, 0, 1, 0]
    assert "| θ_old | - | 100.0 (95.6) |" in table
    assert {"jax", "python"} <= set(results["lora"]["versions"])


@pytest.mark.parametrize(
    ("report", "runs", "expected"),
    [
        ("selector", ["default"], "| cuqa_jax default | target | open | 5 | 50.0 | 100.0 | 100.0 |"),
        ("ablation", ["lora"], "| feed_forward | 8 |"),
        ("search", ["lora"], "harmonic mean"),
        (
            "rq3",
            [{"method": "parrot", "data": {"target_rows": [3, 6]}}],
            "| parrot | 3 | 0.0 | 0.0 | 100.0 |",
        ),
    ],
)
def test_each_report(folder, report, runs, expected):
    assert expected in run(folder, report=report, runs=runs)[1]


def test_an_interrupted_run_of_phases_resumes_to_the_same_scores(folder, monkeypatch):
    changes = {"report": "rq2", "runs": ["lora", "default"], "data.phases": 2}
    expected, table = run(folder, **changes)
    assert "| cuqa_jax default | K | 100.0 → 100.0 | 100.0 → 100.0 | 100.0 → 100.0 | 0.0 |" in table
    (folder / f"out/runs/{expected['lora']['run']}.json").unlink()
    notices = iter([False] * 40 + [True])
    with monkeypatch.context() as patch, pytest.raises(preemption.Preempted):
        patch.setattr(preemption, "noticed", lambda: next(notices))
        run(folder, **changes)
    rounds = []
    monkeypatch.setattr(preemption, "noticed", lambda: rounds.append(1))
    assert run(folder, **changes)[0]["lora"]["phases"] == expected["lora"]["phases"]
    assert len(rounds) < 30


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--config.runs=lora,lroa", "names 'lroa'"),
        ("--config.methods.lora.plugin.rnak=3", "Method lora: There is no setting"),
        ("--config.methods.parrot.kind=no.such:Thing", "cannot be imported"),
        ("--config.files.target=missing.json", "missing.json"),
    ],
)
def test_mistakes_are_named_before_any_run(folder, capsys, flag, message):
    flags = [f"--config={folder / 'tiny.toml'}", f"--data_dir={folder}", f"--out={folder / 'unused'}"]
    assert main(["experiment", *flags, flag]) == 1
    assert message in capsys.readouterr().err
    assert not (folder / "unused").exists()


def test_a_folder_of_other_files_is_refused(folder):
    with pytest.raises(InputError, match="new folder"):
        run(folder, out=".")


SHIPPED = sorted(path for path in CONFIGS.glob("*/*.toml") if path.stem not in ("zsre", "nq"))


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_shipped_experiments_have_valid_runs(path):
    plan, setup = read_plan(path, {}), Setup("model", Path("folder"), DecodingSettings(), 0, "float32", 1)
    assert len([running._learner(run, setup) for run in plan.runs]) >= 2


def test_development_samples_are_never_scored_and_facts_stay_in_one_phase():
    def rows(wordings):
        return [Row(f"{wording} {fact}", "a", id=str(fact)) for fact in range(20) for wording in wordings]

    files = dict.fromkeys(("source", "target"), rows("abc"))
    files |= dict.fromkeys(("source_paraphrases", "target_paraphrases"), rows("ad"))
    source, phases = knowledge.split(files, DataSettings(source_rows=30, phases=7))
    assert (len(source.taught), len(source.paraphrases), len(source.dev)) == (30, 7, 3)
    assert sum(len({row.id for row in phase.taught}) for phase in phases) == 20
    for one in (source, *phases):
        assert not set(one.dev) & {*one.paraphrases, *one.taught}


def test_the_metrics():
    assert forgets_per_update((956, 767), (257, 926)) == pytest.approx(0.283, abs=5e-4)
    dev = Development([[None] * 2, [None], [None] * 3])
    assert dev.measure(np.array([1, 1, 1, 0, 0, 0], bool)) == pytest.approx([0.4, 1, 1, 0])
