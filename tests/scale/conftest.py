import json
import os
import subprocess
import sys

import pytest

from cuqa_jax import QA
from tests.samples import COLOURS, PLACES

FACTS = [
    {"question": f"What is the {topic} of {place}?", "answer": f"{COLOURS[i]} {COLOURS[(i + j + 1) % 8]}"}
    for i, place in enumerate(PLACES)
    for j, topic in enumerate(["capital", "currency", "motto"])
][:17]
QUESTIONS = [fact["question"] for fact in FACTS] + ["Name the capital of Zorbia", "Who runs the harbour?"]
# Three rows a step, which no device count here divides.
SETTINGS = {"training.batch_tokens": 96, "plugin.dropout": 0.05}


class Job:
    """An update and some questions, run by real `cuqa` processes and compared with a one-device run."""

    def __init__(self, folder, model):
        self.folder, self.model = folder, model
        (folder / "facts.json").write_text(json.dumps(FACTS))
        (folder / "questions.txt").write_text("\n".join(QUESTIONS))
        self.update = [
            "update",
            "--store=store",
            "--facts=facts.json",
            f"--model={model}",
            "--metrics=metrics",
        ]
        self.update += [f"--config.{name}={value}" for name, value in SETTINGS.items()]
        self.ask = ["ask", "--store=store", "--questions=questions.txt", "--json", "--afresh"]

    def start(self, *arguments, devices=1):
        env = os.environ | {"JAX_NUM_CPU_DEVICES": str(devices), "JAX_PLATFORMS": "cpu"}
        command = [sys.executable, "-m", "cuqa_jax", *arguments]
        return subprocess.Popen(command, cwd=self.folder, env=env, stdout=subprocess.PIPE, text=True)

    @staticmethod
    def finish(*processes, status=0):
        try:
            outputs = [process.communicate(timeout=240)[0] for process in processes]
        finally:
            for process in processes:
                process.kill()
        assert [process.returncode for process in processes] == [status] * len(processes)
        return outputs

    def losses(self):
        records = map(json.loads, (self.folder / "metrics/metrics.jsonl").read_text().splitlines())
        return [record["loss"] for record in records if "loss" in record]

    @staticmethod
    def answers(output):
        return [(answer["answer"], answer["phase"]) for answer in map(json.loads, output.splitlines())]


@pytest.fixture
def job(tmp_path, tiny_model):
    return Job(tmp_path, tiny_model)


@pytest.fixture(scope="session")
def one_device(tmp_path_factory, tiny_model):
    """The reference run's losses and answers."""
    job = Job(tmp_path_factory.mktemp("one"), tiny_model)
    qa = QA(job.folder / "store", tiny_model, config=SETTINGS)
    assert qa.update(FACTS, metrics=job.folder / "metrics").exact_match == 1
    return job.losses(), [(answer.answer, answer.phase) for answer in qa.ask(QUESTIONS)]
