"""Every flag, defined once. A command gets only the ones that it names."""

import dataclasses
import json
import os
import sys
from collections.abc import Sequence
from typing import Any

from absl import flags

from cuqa_jax import hosts
from cuqa_jax.config_files import read_config
from cuqa_jax.data.options import ReadOptions
from cuqa_jax.errors import InputError
from cuqa_jax.opened import DTYPES, MODES
from cuqa_jax.qa import QA

READING = tuple(field.name for field in dataclasses.fields(ReadOptions))
_HOSTS = ("coordinator", "num_processes", "process_id")
MODEL = ("model", "config", "dtype", "model_shards", "distributed", *_HOSTS)

_OVERRIDE = "--config."
_STRINGS = {
    "store": "The store's folder, or a gs:// path.",
    "model": "A Hugging Face name or a folder. A new store's default is google/flan-t5-base.",
    "config": "A preset (default, paper) or a TOML file. --config.section.key=value changes one setting.",
    "facts": "A JSON, JSON Lines, CSV, TSV, Parquet or xlsx file, a TFDS name, or - for standard input.",
    "name": "A name for this update in the log.",
    "questions": "A text file with one question a line, any facts file, or - for standard input.",
    "paraphrases": "A facts file of held-out wordings to score too.",
    "unrelated": "A file of questions whose answers should be the base model's.",
    "predictions": "A new JSON Lines file for every answer, before and after the updates.",
    "question_column": "The column of questions, if it has an unusual name.",
    "answer_column": "The column of answers, if it has an unusual name.",
    "id_column": "The column of fact ids. Leave the value empty to ignore ids.",
    "encoding": "The file's text encoding, such as cp1250.",
    "sheet": "The worksheet to read.",
    "metrics": "A folder for training metrics, as JSON Lines and for TensorBoard.",
    "coordinator": "HOST:PORT of process 0, to join hosts that --distributed cannot find.",
    "data_dir": "The folder of public data sets.",
}
_INTEGERS = {
    "as_of": "Answer as the model did just after this phase was made. 0 is the base model.",
    "to": "The last phase to keep. 0 is the base model.",
    "model_shards": "How many devices share one copy of the base model. The default is 1.",
    "num_processes": "With --coordinator: the number of processes.",
    "process_id": "With --coordinator: this process's number, from 0.",
    "phase": "The phase's number.",
}
_SWITCHES = {
    "json": "Print JSON.",
    "explain": "Show the nearest facts, with their scores and phases.",
    "skip_bad_rows": "Report bad rows and go on without them.",
    "distributed": "Join the other hosts of this Cloud TPU slice or Slurm job.",
    "allow_loss": "Go on even if retraining fails to learn an answer that the store gives now.",
}
_CHOICES = {
    "answer": (MODES, "retrieve gives a matched fact's stored answer, without generating it."),
    "dtype": (DTYPES, "The base model's precision. auto is float32 on a CPU and bfloat16 elsewhere."),
}


class Options:
    """The flags and arguments of one command."""

    def __init__(self, names: Sequence[str]) -> None:
        self.flags = flags.FlagValues()
        self.arguments: list[str] = []
        self._names = names
        self._overrides: dict[str, Any] = {}
        for name in names:
            if name in _STRINGS:
                flags.DEFINE_string(name, None, _STRINGS[name], self.flags)
            elif name in _INTEGERS:
                flags.DEFINE_integer(name, None, _INTEGERS[name], lower_bound=0, flag_values=self.flags)
            elif name in _SWITCHES:
                flags.DEFINE_bool(name, False, _SWITCHES[name], self.flags)
            else:
                choices, description = _CHOICES[name]
                flags.DEFINE_enum(name, choices[0], choices, description, self.flags)

    def parse(self, argv: Sequence[str]) -> None:
        try:
            rest = []
            for argument in self.flags.read_flags_from_files(argv, force_gnu=True):
                if argument.startswith(_OVERRIDE) and "config" in self._names:
                    name, _, value = argument.removeprefix(_OVERRIDE).partition("=")
                    self._overrides[name] = _parse_value(value)
                else:
                    rest.append(argument)
            self.arguments = self.flags(["cuqa", *rest])[1:]
        except flags.Error as error:
            raise InputError(str(error)) from error

    def __getitem__(self, name: str) -> Any:
        return self.flags[name].value if name in self._names else None

    def help(self) -> str:
        return "\n".join(
            f"  --{name}\n{flags.text_wrap(self.flags[name].help or '', 100, '      ')}"
            for name in self._names
        )

    @property
    def reading(self) -> dict[str, Any]:
        return {name: self[name] for name in READING}

    def open(self) -> QA:
        config = read_config(self["config"]) | self._overrides
        if self["distributed"] or any(self[name] is not None for name in _HOSTS):
            # Collective libraries print to standard output, which must hold only results.
            sys.stdout = os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding)
            os.dup2(2, 1)
            hosts.join(*(self[name] for name in _HOSTS))
        shards = 1 if self["model_shards"] is None else self["model_shards"]
        return QA(
            self["store"], self["model"], config=config, dtype=self["dtype"] or "auto", model_shards=shards
        )


def _parse_value(text: str) -> Any:
    try:
        return json.loads(text.lower())
    except ValueError:
        return text
