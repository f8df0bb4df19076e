"""The paper's data sets and NQ-open, on tiny model-written files behind a mocked download."""

import concurrent.futures
import contextlib
import io
import json
import socket
import sys
from pathlib import Path

import pytest
import requests
import tensorflow_datasets as tfds
from tensorflow_datasets.core import visibility
from tensorflow_datasets.core.utils import gcs_utils

from cuqa_jax.data.reading import read_facts
from cuqa_jax.errors import InputError

AUTHORS = "https://raw.githubusercontent.com/wookjeHan/Continual-Plug-and-Adapt-for-CuQA/HEAD/Dataset/"
PHASES = ["B_4to1", "C_4to1", "D_4to1", "E_4to1"]


def write(path, extra_columns):
    rows = [
        {"question": f"Who is in row {row} of {path}?", "answer": "Zoë", "aliases": ["Zoë", "007", ""]}
        | extra_columns(row)
        for row in range(12)
    ]
    file = Path("Dataset", path)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(rows))
    return file


def zsre_ids(part):
    return lambda row: {"type": 0, "question_id": f"0-{ord(part[0])}{row // 2}-{row % 2}"}


def write_zsre(part):
    return [write(f"zsRE/{kind}/zeroshot_{kind}_{part}.json", zsre_ids(part)) for kind in ("train", "dev")]


def facts(*sources):
    return [(r.question, r.answer, r.aliases, r.id) for source in sources for r in read_facts(source).rows]


@pytest.fixture(autouse=True)
def requested(tmp_path, monkeypatch):
    """Answers downloads from the folder `Dataset`, and fails the test on any other use of the network."""
    urls, attempts = [], []

    def get(session, url, **options):
        urls.append(url)
        file = Path("Dataset", url.removeprefix(AUTHORS) if AUTHORS in url else url.rpartition("/")[2])
        response = requests.Response()
        response.url, response.status_code = url, 200 if file.exists() else 404
        response.raw = io.BytesIO(file.read_bytes() if file.exists() else b"")
        return response

    def refuse(*args, **kwargs):
        attempts.append(args)
        raise OSError("tests have no network")

    monkeypatch.setattr(requests.Session, "get", get)
    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(gcs_utils, "exists", refuse)
    monkeypatch.setattr(tfds.core.constants, "DATA_DIR", str(tmp_path / "tfds"))
    monkeypatch.delenv("TFDS_DATA_DIR", raising=False)
    monkeypatch.delenv("CUQA_DATASET_DIR", raising=False)
    monkeypatch.chdir(tmp_path)
    yield urls
    assert not attempts


@pytest.mark.parametrize(
    ("config", "parts"),
    [
        ("large", PHASES),
        ("medium", ["B_4to2"]),
        ("small", PHASES[:1]),
        *((f"phase{number}", [part]) for number, part in enumerate(PHASES, 1)),
    ],
)
def test_zsre_is_its_files_in_their_order_with_their_ids(config, parts, requested):
    train, paraphrases = zip(*map(write_zsre, parts), strict=True)
    assert facts(f"tfds:cuqa_zsre/{config}:train") == facts(*train)
    assert facts(f"tfds:cuqa_zsre/{config}:paraphrases") == facts(*paraphrases)
    assert len({fact[3] for fact in facts(f"tfds:cuqa_zsre/{config}")}) == 6 * len(parts)
    assert len(requested) == 2 * len(parts)


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("tfds:cuqa_zsre/source", "zsRE/train/zeroshot_train_A.json"),
        ("tfds:cuqa_zsre/source_paraphrases", "zsRE/dev/zeroshot_dev_A.json"),
        ("tfds:cuqa_situatedqa/source", "nq/train/situatedqa_Ks.json"),
        ("tfds:cuqa_situatedqa/source_paraphrases", "nq/dev/situatedqa_Es.json"),
    ],
)
def test_each_source_set_needs_only_its_own_file(name, path):
    file = write(path, zsre_ids("A") if "zsre" in name else lambda row: {})
    assert facts(name) == facts(file)


def test_situatedqa_is_its_files():
    train, paraphrases = (
        write(path, lambda row: {"orig_question": "Who?"} if row % 2 else {})
        for path in ("nq/train/situatedqa_KT.json", "nq/dev/situatedqa_Et.json")
    )
    assert facts("cuqa_situatedqa") == facts(train)
    assert facts("tfds:cuqa_situatedqa/target:paraphrases") == facts(paraphrases)


def test_a_local_folder_replaces_the_download(monkeypatch, requested):
    monkeypatch.setenv("CUQA_DATASET_DIR", "Dataset")
    train, _ = write_zsre("C_4to1")
    assert facts("tfds:cuqa_zsre/phase2") == facts(train)
    with pytest.raises(InputError, match=r"needs Dataset/zsRE/train/zeroshot_train_A\.json"):
        read_facts("tfds:cuqa_zsre/source")
    assert not requested


def test_a_failed_download_is_reported_and_can_be_repeated():
    with pytest.raises(InputError, match="404"):
        read_facts("tfds:cuqa_zsre/small")
    train, _ = write_zsre("B_4to1")
    assert facts("tfds:cuqa_zsre/small") == facts(train)


def test_readers_that_start_together_prepare_once(requested):
    train, _ = write_zsre("B_4to1")
    with (
        # Threads stand in for processes, but share the settings that each reader changes and restores.
        visibility.set_availables_tmp([visibility.DatasetType.TFDS_PUBLIC]),
        contextlib.redirect_stdout(sys.stderr),
        concurrent.futures.ThreadPoolExecutor(3) as pool,
    ):
        assert list(pool.map(facts, ["tfds:cuqa_zsre/small"] * 3)) == [facts(train)] * 3
    assert len(requested) == 2


def test_natural_questions_open_is_a_facts_source(monkeypatch):
    # TFDS knows the checksums of the real files.
    monkeypatch.setattr(tfds.builder_cls("natural_questions_open"), "url_infos", {})
    Path("Dataset").mkdir()
    for split in ("train", "dev"):
        row = {"question": f"who wrote {split}", "answer": ["Zoë", "007"]}
        Path(f"Dataset/NQ-open.{split}.jsonl").write_text(json.dumps(row))
    assert facts("natural_questions_open") == [("who wrote train", "Zoë", ("007",), None)]
    assert facts("tfds:natural_questions_open:validation")[0][0] == "who wrote dev"
