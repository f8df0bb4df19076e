"""The whole path on t5-small."""

from cuqa_jax import QA
from cuqa_jax.cli.main import main

MODEL = "google-t5/t5-small"
LONG = (
    "The library opens at nine in the morning on weekdays and at ten on Saturdays, closes at six every "
    "evening, and stays shut on Sundays and on all public holidays except for the first of May"
)


def test_awkward_answers_are_generated_for_unseen_wordings(store):
    answers = ["Łódź", "1000000000", "Duran Duran", "東京", "C++ {beta}", LONG]
    subjects = ["Zorbia", "Quelland", "Vintrop", "Maskovy", "Drumlin", "Ophira"]
    result = QA(store, MODEL).update(
        (f"What is the motto of {s}?", a) for s, a in zip(subjects, answers, strict=True)
    )
    assert result.unlearned == []
    given = QA(store).ask(f"what's {subject}'s motto" for subject in subjects)
    assert [(answer.answer, answer.origin) for answer in given] == [
        (answer, "generated") for answer in answers
    ]
    assert sum(path.stat().st_size for path in store.rglob("*") if path.is_file()) < 5e6


def test_the_demo_learns_rewordings_and_changes_nothing_else(capsys):
    assert main(["demo", f"--model={MODEL}"]) == 0
    tallies = [
        line.rpartition(": ")[2].split(" of ")
        for line in capsys.readouterr().out.splitlines()
        if line.startswith(("  Reworded", "  Other"))
    ]
    assert len(tallies) == 4
    assert all(good == asked for good, asked in tallies)
