"""The CuQA paper's data sets as TFDS builders: `cuqa_zsre` and `cuqa_situatedqa`."""

import dataclasses
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import tensorflow_datasets as tfds

from cuqa_jax.errors import InputError

_REPOSITORY = "wookjeHan/Continual-Plug-and-Adapt-for-CuQA"
_DOWNLOADS = f"https://raw.githubusercontent.com/{_REPOSITORY}/HEAD/Dataset"
_FOLDER_VARIABLE = "CUQA_DATASET_DIR"


@dataclasses.dataclass(eq=False, kw_only=True)
class _Files(tfds.core.BuilderConfig):
    """The files of each split, as paths in the authors' `Dataset` folder.

    TFDS prepares a config's splits together. The source's two are separate configs, because scoring an
    update needs only the paraphrases.
    """

    train: Sequence[str] = ()
    paraphrases: Sequence[str] = ()


def _zsre(name: str, *parts: str) -> _Files:
    return _Files(
        name=name,
        train=[f"zsRE/train/zeroshot_train_{part}.json" for part in parts],
        paraphrases=[f"zsRE/dev/zeroshot_dev_{part}.json" for part in parts],
    )


def _local_file(folder: str, file: str) -> Path:
    path = Path(folder, file).expanduser()
    if not path.is_file():
        raise InputError(f"needs {path}. Add it, or unset {_FOLDER_VARIABLE} to download the data set.")
    return path


class _CuqaBuilder(tfds.core.GeneratorBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    VERSION = tfds.core.Version("1.0.0")
    # The files' own columns, so that a split and its file give the same facts and ids.
    COLUMNS: ClassVar[dict[str, Any]] = {
        "question": np.str_,
        "answer": np.str_,
        "aliases": tfds.features.Sequence(np.str_),
    }

    def _info(self) -> tfds.core.DatasetInfo:
        return tfds.core.DatasetInfo(
            builder=self,
            description=self.__doc__,
            features=tfds.features.FeaturesDict(self.COLUMNS),
            homepage=f"https://github.com/{_REPOSITORY}",
            citation="Lee et al. (2022), Plug-and-Play Adaptation for Continuously-updated QA",
            disable_shuffling=True,  # where two rows disagree, the later one wins
        )

    def _split_generators(self, dl_manager: tfds.download.DownloadManager) -> dict[str, Iterator[Any]]:
        splits = {"train": self.builder_config.train, "paraphrases": self.builder_config.paraphrases}
        files = [file for split in splits.values() for file in split]
        if folder := os.environ.get(_FOLDER_VARIABLE):
            paths = {file: _local_file(folder, file) for file in files}
        else:
            paths = dl_manager.download({file: f"{_DOWNLOADS}/{file}" for file in files})
        return {
            name: self._generate_examples([paths[file] for file in split])
            for name, split in splits.items()
            if split
        }

    def _generate_examples(self, paths: Sequence[Path]) -> Iterator[tuple[int, dict[str, Any]]]:
        rows = (row for path in paths for row in json.loads(path.read_bytes()))
        return enumerate({column: row[column] for column in self.COLUMNS} for row in rows)


class CuqaZsre(_CuqaBuilder):
    """zsRE (Levy et al., 2017; paraphrases by De Cao et al., 2021), split into source and target facts."""

    COLUMNS = _CuqaBuilder.COLUMNS | {"question_id": np.str_, "type": np.int64}
    BUILDER_CONFIGS = (
        _zsre("large", "B_4to1", "C_4to1", "D_4to1", "E_4to1"),
        _zsre("medium", "B_4to2"),  # a half of `large` that cuts across the phases
        _zsre("small", "B_4to1"),
        _zsre("phase1", "B_4to1"),
        _zsre("phase2", "C_4to1"),
        _zsre("phase3", "D_4to1"),
        _zsre("phase4", "E_4to1"),
        _Files(name="source", train=["zsRE/train/zeroshot_train_A.json"]),
        _Files(name="source_paraphrases", paraphrases=["zsRE/dev/zeroshot_dev_A.json"]),
    )


class CuqaSituatedqa(_CuqaBuilder):
    """SituatedQA (Zhang and Choi, 2021) as target facts, and NQ (Kwiatkowski et al., 2019) as the source."""

    BUILDER_CONFIGS = (
        _Files(
            name="target", train=["nq/train/situatedqa_KT.json"], paraphrases=["nq/dev/situatedqa_Et.json"]
        ),
        _Files(name="source", train=["nq/train/situatedqa_Ks.json"]),
        _Files(name="source_paraphrases", paraphrases=["nq/dev/situatedqa_Es.json"]),
    )
