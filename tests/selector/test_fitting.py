"""The fitting code and the benchmark, on a miniature of the public data."""

import json

import numpy as np
import pytest

from cuqa_jax.bench import selector as bench
from cuqa_jax.selector import lexicon, verifier
from cuqa_jax.selector.fitting import pairs, public, templates, training
from cuqa_jax.selector.wording import Wording

FRAMES = [
    ("Who founded {}?", "Who is the founder of {}?", "By whom was {} founded?"),
    ("Where is {} based?", "Where are the headquarters of {}?", "In which city is {} based?"),
]


@pytest.fixture(scope="module")
def data_dir(tmp_path_factory, names):
    root, unused = tmp_path_factory.mktemp("data"), iter(names)

    def write(name, rows):
        (path := root / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join(map(json.dumps, rows)) if name.endswith("l") else json.dumps(rows))

    def facts():
        return [
            (name := next(unused) + " Ltd", *(frame.format(name) for frame in FRAMES[n % 2]))
            for n in range(30)
        ]

    def zsre(facts, columns):
        return [
            {"question": f[c], "answer": f[0], "question_id": f"{f[0]}-{c}"} for f in facts for c in columns
        ]

    for phase in "BCDE":
        write(f"cuqa/zsRE/train/zeroshot_train_{phase}_4to1.json", zsre(some := facts(), (1, 2)))
        write(f"cuqa/zsRE/dev/zeroshot_dev_{phase}_4to1.json", zsre(some, (3,)))
    write("cuqa/zsRE/dev/zeroshot_dev_A.json", zsre(facts(), (1,)))
    edits = [some[0], *facts()]  # The first is also a fact of phase E.
    rows = [
        {"subject": s, "src": a, "rephrase": b, "alt": s, "loc": "why is ice cold"} for s, a, b, _ in edits
    ]
    write("editing/zsre_3k.json", rows)
    rows = [
        {
            "subject": s,
            "prompt": a,
            "rephrase_prompt": b,
            "target_new": s,
            "locality_prompt": "Who founded Rome?",
        }
        for s, a, b, _ in facts()
    ]
    for name in ("wikibigedit_1k", "knowedit_zsre", "counterfact_3k"):
        write(f"editing/{name}.json", rows)
    write("cuqa/nq/train/situatedqa_KT.json", zsre(some := facts(), (1,)))
    write("cuqa/nq/dev/situatedqa_Et.json", [{"question": f[2], "orig_question": f[1]} for f in some])
    write("situatedqa/timelines.jsonl", [{"question": f[1], "cur_answers": [f[0]]} for f in some])
    write("nq/NQ-open.dev.jsonl", zsre(facts(), (1,)))
    write("hotpotqa/some.jsonl", [{"question": "Which album was recorded by the singer from Tarn in 1990?"}])
    return root


def test_a_fact_that_is_scored_elsewhere_is_not_fitted_on(data_dir):
    material = public.read_material(data_dir)
    scored = json.loads((data_dir / "editing/zsre_3k.json").read_text())[0]["subject"]
    assert len(material.facts) == 29
    assert scored not in {subject for subject, _ in material.facts}
    assert len(material.relations) == 2


def test_fitted_weights_tell_pairs_apart(data_dir, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "_LENGTHS", (12,))
    sampler = pairs.Sampler(public.read_material(data_dir), templates.read_relations(), seed=0)
    weights = training.fit(training.make_batches(sampler.draw() for _ in range(4000)), epochs=8, seed=0)
    np.savez(tmp_path / "weights.npz", **{name: value[None] for name, value in weights.items()})
    examples = [sampler.draw() for _ in range(500)]
    wordings = [tuple(Wording(text, lexicon.shipped()) for text in example[:2]) for example in examples]
    opened = verifier.Verifier(tmp_path / "weights.npz").probabilities(wordings) > 0.5
    assert np.mean(opened == [example.same > 0.5 for example in examples]) > 0.75


def test_the_benchmark_reports_every_set(data_dir):
    results = json.loads(json.dumps(bench.run(data_dir, model=None), allow_nan=False))
    assert len(results["sets"]) == 5
    for scores in results["sets"].values():
        assert scores["held_out"]["right_fact"] > 0.9
        assert scores["held_out"]["unrelated_opened"] < 0.1
    assert results["sets"]["zsre_b_to_e"]["all"]["paraphrases"] == 90  # never those of the fitted phase
    assert results["corrections"]["zsre_b_by_c_d_e"]["superseded"] == 0
    probes = results["probes"]["developed"]  # The held-out ones must not steer changes.
    assert probes["rewordings_opened"] > 0.85
    assert probes["twins_opened"] < 0.03
