"""`cuqa serve` as a process of its own."""

import socket
import sys
import time

import httpx

from cuqa_jax.bench.serving import CLIENTS, audit, clients, serving
from cuqa_jax.cli.main import main
from cuqa_jax.serve.feedback import Feedback
from tests.samples import PLACES, capitals, question


def test_many_clients_see_whole_states_and_feedback_survives_a_kill(qa, store):
    questions = [question(place) for place in range(len(PLACES))]
    with serving(store) as server:
        megabytes = []
        with clients(server.url, questions, 3) as exchanges:
            update = capitals(Zorbia="blue", Quelland="pink")
            for change in (qa.log, lambda: qa.update(update), lambda: qa.rollback(1), qa.undo, qa.undo):
                change()
                enough = len(exchanges) + 4 * CLIENTS
                deadline = time.monotonic() + 60
                while len(exchanges) < enough and time.monotonic() < deadline:
                    time.sleep(0.05)
                megabytes.append(server.megabytes())
        found = audit(exchanges, qa, {1: 1, 2: 2, 3: 1, 4: 2, 5: 1}, questions)
        assert (found["failed"], found["not_of_their_state"], found["versions_seen"]) == (
            0,
            0,
            [1, 2, 3, 4, 5],
        )
        assert server.metric("cuqa_batch_questions_count") < found["requests"] * 0.75
        assert megabytes[-1] <= 1.1 * megabytes[2]

        reply = httpx.post(
            f"{server.url}/feedback", json={"question": "Why?", "answer": "plum"}, trust_env=False
        )
        server.process.kill()
    assert [(item.id, item.answer) for item in Feedback(qa).waiting()] == [(reply.json()["id"], "plum")]


def test_it_says_why_it_cannot_start(qa, store, capsys, monkeypatch):
    def refusal(*flags):
        assert main(["serve", f"--store={store}", *flags]) == 1
        return capsys.readouterr().err

    assert "There is no store" in refusal(f"--store={store}-mistyped")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "cannot listen" in refusal(f"--port={taken.getsockname()[1]}")
    monkeypatch.delattr("cuqa_jax.serve.server")
    monkeypatch.delitem(sys.modules, "cuqa_jax.serve.server")
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert "serve extra" in refusal()
