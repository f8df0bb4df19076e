import pytest

from cuqa_jax import QA
from cuqa_jax.cli.main import main
from cuqa_jax.errors import InputError, StoreError
from cuqa_jax.store import disk
from tests import tiny


@pytest.fixture
def other_model(tmp_path):
    return tiny.write_model(tmp_path / "other", seed=1)


def test_live_facts_move_to_a_new_store_and_the_old_one_stays(store, tiny_model, other_model, tmp_path):
    old, out = QA(store, tiny_model, config={"selector.threshold": 0.6}), tmp_path / "new"
    old.update(
        [
            {"question": "Who runs Acme?", "answer": "red", "paraphrases": ["Acme's boss?"], "id": "a"},
            {"question": "What is the capital of Quelland?", "answer": "gold"},
        ]
    )
    old.update([{"question": "Who runs Acme?", "answer": "blue", "aliases": ["navy"], "id": "b"}])
    old.retract([{"question": "What is the capital of Quelland?"}])
    before = disk.hash_files(store)

    assert main(["rebase", f"--store={store}", f"--model={other_model}", f"--out={out}"]) == 0
    assert disk.hash_files(store) == before
    new = QA(out)
    manifest = new._opened.manifest()
    assert (manifest.base.name, manifest.settings.selector.threshold) == ("other", 0.6)
    (fact,) = new._opened.view(manifest).ledger.live_facts()
    assert (fact.questions, fact.aliases) == (("Who runs Acme?", "Acme's boss?"), ("navy",))
    assert set(fact.ids) == {"a", "b"}
    answers = new.ask([*fact.questions, "What is the capital of Quelland?"])
    assert [answer.phase for answer in answers] == [1, 1, None]
    assert [answer.answer for answer in answers[:2]] == ["blue", "blue"]

    for taken, cause in ((out, "a store already"), (store, "outside"), (store / "inner", "outside")):
        with pytest.raises(InputError, match=cause):
            old.rebase(other_model, taken)
    with pytest.raises(StoreError, match="has files"):
        old.rebase(other_model, other_model)
    assert disk.hash_files(store) == before
    old.rollback(0)
    with pytest.raises(StoreError, match="no facts in use"):
        old.rebase(other_model, tmp_path / "empty")
    assert not (tmp_path / "empty").exists()
