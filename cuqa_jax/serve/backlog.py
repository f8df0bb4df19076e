"""The base model's answers, decoded a few tokens at a time between batches, so that none holds up others."""

import time
from collections.abc import Sequence
from concurrent.futures import Executor, Future

from cuqa_jax.config import DecodingSettings
from cuqa_jax.engine import answering, generation
from cuqa_jax.engine.answering import Unfinished
from cuqa_jax.model.backbone import Backbone
from cuqa_jax.model.generating import Decoder
from cuqa_jax.results import Answer

_STEPS_AT_ONCE = 4
# A turn lasts at least this share of the wait for it, so that large batches cannot starve the backlog.
_FAIR_SHARE = 0.5
# Beyond this a batch of their own is faster, and making the next requests wait bounds the backlog.
_MOST_QUESTIONS = 48


class Backlog:
    """Use it only on `thread`. A closed gate's answer depends on no state of the store, so it can wait."""

    def __init__(self, thread: Executor, backbone: Backbone, settings: DecodingSettings) -> None:
        self._thread, self._model = thread, (backbone, settings)
        self._decoder = Decoder(backbone.model, settings)
        self._promised: dict[Future[Answer], Unfinished] = {}

    def settle(
        self, backbone: Backbone, settings: DecodingSettings, begun: Sequence[Answer | Unfinished]
    ) -> Sequence[Answer | Future[Answer]]:
        unfinished = {one.answer.question: one for one in begun if isinstance(one, Unfinished)}
        if (backbone, settings) != self._model or len(self._promised) + len(unfinished) > _MOST_QUESTIONS:
            return answering.finish(backbone, begun, settings)
        if unfinished and not self._promised:
            self._thread.submit(self._take_turn, time.monotonic())
        futures = {question: self._promise(one) for question, one in unfinished.items()}
        return [futures[one.answer.question] if isinstance(one, Unfinished) else one for one in begun]

    def _promise(self, unfinished: Unfinished) -> Future[Answer]:
        future = Future[Answer]()
        future.set_running_or_notify_cancel()  # several requests may share it, so none may cancel it
        self._decoder.add(future, unfinished.states)
        self._promised[future] = unfinished
        return future

    def _advance(self) -> None:
        finished = self._decoder.advance(_STEPS_AT_ONCE)
        for future, output in zip(
            finished, generation.outputs(self._model[0], list(finished.values())), strict=True
        ):
            future.set_result(self._promised.pop(future).finished(output))

    def _take_turn(self, since: float) -> None:
        until = time.monotonic() + _FAIR_SHARE * (time.monotonic() - since)
        try:
            self._advance()
            while self._promised and time.monotonic() < until:
                self._advance()
            if self._promised:
                self._thread.submit(self._take_turn, time.monotonic())
        except Exception as error:  # its requests report it, and later ones are still served
            self._decoder = Decoder(self._model[0].model, self._model[1])
            while self._promised:
                self._promised.popitem()[0].set_exception(error)
