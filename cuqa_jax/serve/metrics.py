"""What the server tells Prometheus. No label holds a caller's text."""

import time

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_PATHS = ("/ask", "/feedback", "/health", "/history", "/metrics")


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter("cuqa_requests", "HTTP requests.", ["path", "status"], registry=registry)
        self.seconds = Histogram("cuqa_request_seconds", "Time to a reply.", ["path"], registry=registry)
        self.answers = Counter(
            "cuqa_answers", "Answers: taught, base or unsure.", ["kind"], registry=registry
        )
        self.batches = Histogram(
            "cuqa_batch_questions",
            "Questions in a batch.",
            buckets=[2**n for n in range(11)],
            registry=registry,
        )
        self.queued = Gauge("cuqa_queued_questions", "Questions that wait for the model.", registry=registry)
        self.version = Gauge("cuqa_store_version", "Operations in the store's log.", registry=registry)


class Measured:
    """Counts and times every request, refused ones too."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, path = time.perf_counter(), scope["path"] if scope.get("path") in _PATHS else "other"

        async def measure(message: Message) -> None:
            if message["type"] == "http.response.start":
                self._metrics.requests.labels(path, message["status"]).inc()
                self._metrics.seconds.labels(path).observe(time.perf_counter() - started)
            await send(message)

        await self._app(scope, receive, measure)
