"""The server under many clients: its rate beside Python's, and its answers while the store changes."""

import contextlib
import dataclasses
import functools
import http.client
import itertools
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, Any, NamedTuple

from cuqa_jax.bench import timing, zsre
from cuqa_jax.bench.processes import timed
from cuqa_jax.errors import CuqaError
from cuqa_jax.qa import QA
from cuqa_jax.serve.settings import TOKEN_VARIABLE

CLIENTS = 32

_SECONDS_A_STATE, _LOOKS_A_STATE = 6.0, 30
_ROWS, _CORRECTED = 1536, 32
_HEADERS = {"Content-Type": "application/json"}


class Server(NamedTuple):
    url: str
    process: subprocess.Popen[str]

    def metric(self, name: str) -> float:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            f"{self.url}/metrics"
        ) as reply:
            return sum(map(float, re.findall(rf"^{re.escape(name)} (\S+)$", reply.read().decode(), re.M)))

    def megabytes(self) -> int:
        """Resident memory, on Linux."""
        return round(self.metric("process_resident_memory_bytes") / 1e6)


@contextlib.contextmanager
def serving(store: Path, token: str | None = None, log: IO[str] | None = None) -> Iterator[Server]:
    """`cuqa serve` in a process of its own, on a free loopback port."""
    command = [sys.executable, "-m", "cuqa_jax", "serve", f"--store={store}", "--port=0"]
    env = {name: value for name, value in (os.environ | {TOKEN_VARIABLE: token}).items() if value is not None}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True, env=env) as process:
        try:
            assert process.stdout is not None
            if not (ready := process.stdout.readline()):
                raise CuqaError("cuqa serve did not start.")
            yield Server(ready.split()[-1], process)
        finally:
            process.terminate()


class Exchange(NamedTuple):
    status: int
    body: bytes
    seconds: float


def _ask(connection: http.client.HTTPConnection, questions: list[str]) -> tuple[int, bytes]:
    """The status is 0 if no reply came."""
    try:
        connection.request("POST", "/ask", json.dumps({"questions": questions}).encode(), _HEADERS)
        reply = connection.getresponse()
        return reply.status, reply.read()
    except (OSError, http.client.HTTPException):
        connection.close()
        return 0, b""


@contextlib.contextmanager
def clients(url: str, questions: Sequence[str], each: int) -> Iterator[list[Exchange]]:
    """Every client asks `each` questions at a time, without a pause, until the block ends."""
    exchanges: list[Exchange] = []
    over, starts = threading.Event(), itertools.count(0, each)

    def keep_asking() -> None:
        with contextlib.closing(http.client.HTTPConnection(url.removeprefix("http://"))) as connection:
            while not over.is_set():
                start, started = next(starts), time.perf_counter()
                asked = [questions[at % len(questions)] for at in range(start, start + each)]
                exchanges.append(Exchange(*_ask(connection, asked), time.perf_counter() - started))

    with ThreadPoolExecutor(CLIENTS) as pool:
        running = [pool.submit(keep_asking) for _ in range(CLIENTS)]
        try:
            yield exchanges
        finally:
            over.set()
        for client in running:
            client.result()


def audit(
    exchanges: Sequence[Exchange], qa: QA, phases: Mapping[int, int], questions: list[str]
) -> dict[str, Any]:
    """Compares every reply with Python's answers in its state. `phases` has each version's `as_of`."""
    answers = {phase: qa.ask(questions, as_of=phase) for phase in set(phases.values())}
    expected = {v: {(a.question, a.answer, a.phase) for a in answers[phase]} for v, phase in phases.items()}
    replies = [json.loads(exchange.body) for exchange in exchanges if exchange.status == 200]
    return {
        "requests": len(exchanges),
        "failed": len(exchanges) - len(replies),
        "versions_seen": sorted({reply["version"] for reply in replies}),
        "not_of_their_state": sum(
            any((a["question"], a["answer"], a["phase"]) not in expected[r["version"]] for a in r["answers"])
            for r in replies
        ),
    }


def _in_python(qa: QA, questions: list[str], each: int) -> float:
    started = time.perf_counter()
    for start in range(0, len(questions), each):
        qa.ask(questions[start : start + each])
    return len(questions) / (time.perf_counter() - started)


def _served(server: Server, questions: list[str], each: int) -> float:
    started = time.perf_counter()
    with clients(server.url, questions, each) as exchanges:
        while each * len(exchanges) < len(questions):
            time.sleep(0.01)
    return each * sum(exchange.status == 200 for exchange in exchanges) / (time.perf_counter() - started)


def _alone(server: Server, questions: list[str]) -> int:
    """The median milliseconds for one question, with no other client."""
    with contextlib.closing(http.client.HTTPConnection(server.url.removeprefix("http://"))) as connection:
        return round(
            1000
            * statistics.median(timing.seconds(functools.partial(_ask, connection, [q])) for q in questions)
        )


def _rates(server: Server, qa: QA, questions: list[str]) -> dict[str, int]:
    """Questions a second, and one latency."""
    for batch in (questions[:CLIENTS], questions):
        qa.ask(batch)  # loads the shapes, as the server has
    return {
        "python_all_at_once": round(_in_python(qa, questions, len(questions))),
        "served_16_a_request": round(_served(server, questions, 16)),
        "python_32_at_a_time": round(_in_python(qa, questions, CLIENTS)),
        "served_1_a_request": round(_served(server, questions, 1)),
        "served_alone_ms": _alone(server, questions[:CLIENTS]),
    }


def _memory_range(server: Server) -> tuple[int, int]:
    """The least and the most megabytes over a few seconds, since each batch's caches come and go."""
    found = []
    for _ in range(_LOOKS_A_STATE):
        time.sleep(_SECONDS_A_STATE / _LOOKS_A_STATE)
        found.append(server.megabytes())
    return min(found), max(found)


def _while_changing(server: Server, store: Path, facts: Path, questions: list[str]) -> dict[str, Any]:
    rollbacks = [1, 2] * 6
    with clients(server.url, questions, 4) as exchanges:
        megabytes = [_memory_range(server)]
        for change in [("update", f"--facts={facts}"), *(("rollback", f"--to={to}") for to in rollbacks)]:
            timed("cuqa_jax", *change, f"--store={store}")
            megabytes.append(_memory_range(server))
    return audit(exchanges, QA(store), dict(enumerate([1, 2, *rollbacks], 1)), questions) | {
        "slowest_seconds": round(max(exchange.seconds for exchange in exchanges), 1),
        "megabytes": megabytes,
    }


def run(data_dir: Path, model: str) -> dict[str, Any]:
    """Asks unseen paraphrases of taught facts, alone and in turn with questions for the base model."""
    taught, held_out = zsre.taught_and_held_out(data_dir, "E", _ROWS)
    # More than all clients ask at once, since a batch answers a repeated question only once.
    reworded = list(dict.fromkeys(row.question for row in held_out))
    half = len(reworded) // 2
    mixed = [q for pair in zip(reworded[:half], zsre.unrelated(data_dir, half), strict=True) for q in pair]
    corrections = [dataclasses.replace(row, answer="Atlantis", aliases=()) for row in held_out[:_CORRECTED]]
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder) / "store"
        (qa := QA(store, model)).update(taught)
        facts, started = zsre.write(Path(folder) / "corrections.json", corrections), time.perf_counter()
        with serving(store) as server:
            return {
                "clients": CLIENTS,
                "questions": len(reworded),
                "start_seconds": round(time.perf_counter() - started, 1),
                "paraphrases_per_second": _rates(server, qa, reworded),
                "mixed_per_second": _rates(server, qa, mixed),
                "while_changing": _while_changing(server, store, facts, mixed),
            }
