import json

import pytest

from cuqa_jax.cli.main import main
from cuqa_jax.errors import InputError
from cuqa_jax.posttraining import classifying


def test_macro_f1_weighs_labels_equally_and_counts_other_outputs_as_wrong():
    scores = classifying.scores(list("aaaabbc"), list("aaabbxa"))
    assert scores.f1 == pytest.approx({"a": 0.75, "b": 0.5, "c": 0})
    assert (scores.accuracy, scores.macro_f1, scores.other) == pytest.approx((4 / 7, 1.25 / 3, 1))


def test_a_trained_model_writes_labels_that_differ_only_by_a_sign(small_model, sentences, tmp_path, capsys):
    kinds = {"-1": "red green blue", "1": "who what where"}
    for name, count in (("train", 40), ("test", 9)):
        rows = [f"{text},{label}" for label, words in kinds.items() for text in sentences(count, words)]
        (tmp_path / f"{name}.csv").write_text("\n".join(["Text,Label", *rows]))

    def run(verb, model, data, *flags):
        assert (
            main(["classify", verb, f"--model={model}", f"--data={tmp_path / data}", "--json", *flags]) == 0
        )
        return json.loads(capsys.readouterr().out)

    before = run("eval", small_model, "test.csv")
    assert (before["accuracy"], before["other"]) == (0, 18)
    flags = (f"--out={tmp_path}/out", "--steps=80", "--config.learning_rate=0.01")
    assert run("train", small_model, "train.csv", *flags)["labels"] == {"-1": 40, "1": 40}
    assert run("eval", tmp_path / "out", "test.csv")["f1"] == {"-1": 1, "1": 1}


def test_long_texts_and_labels_that_cannot_be_written_are_refused(small_model):
    with pytest.raises(InputError, match=r"(?s)row 2: the text is over the limit.*row 3: the label '好'"):
        classifying.evaluate(small_model, [("red", "a"), ("red " * 600, "a"), ("red", "好")])
