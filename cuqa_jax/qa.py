"""The public object. It imports the model and the selector only when an operation needs them."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar, overload

from cuqa_jax import config_files
from cuqa_jax.config import Settings
from cuqa_jax.data import reading
from cuqa_jax.data.reading import ReadOptions, Source
from cuqa_jax.errors import InputError, StoreError
from cuqa_jax.results import Answer, Evaluation, LogEntry, Retraction, Update, Verification
from cuqa_jax.rows import MAX_QUESTION_TOKENS, Problem, Row
from cuqa_jax.store.folder import StoreFolder
from cuqa_jax.store.history import Operation
from cuqa_jax.store.manifest import Manifest

if TYPE_CHECKING:
    from cuqa_jax.engine.session import Session
    from cuqa_jax.engine.views import View

Mode = Literal["generate", "retrieve"]
_T = TypeVar("_T")

DTYPES = ("auto", "float32", "bfloat16")
MODES = ("generate", "retrieve")


class QA:
    """A base model with a store of updates. Every call sees the store's latest whole state.

        qa = cuqa_jax.QA("my_store", model="google/flan-t5-base")
        qa.update([("Who runs Acme?", "Ada Byron")])
        qa.ask("who is running Acme").answer

    Methods that read facts take a path, a TFDS name or an iterable of dicts or pairs, and the fields
    of `ReadOptions` as keywords.

    Args:
        store: The store's folder, which the first update creates. Without one, the base model answers.
        model: A hub name or a folder. A store remembers its own.
        config: A preset's name, a TOML file, or settings such as `{"plugin.rank": 64}`.
        dtype: The base model's precision. `auto` is float32 on a CPU and bfloat16 on accelerators.
    """

    def __init__(
        self,
        store: str | os.PathLike[str] | None = None,
        model: str | os.PathLike[str] | None = None,
        *,
        config: config_files.Config = None,
        dtype: str = "auto",
    ) -> None:
        self._changes = config_files.read_config(config)
        configured_model = self._changes.pop("model", None)
        self._model = os.fspath(model) if model else configured_model and str(configured_model)
        if store is None and not self._model:
            raise InputError("Give a store, or a model to use without one.")
        if dtype not in DTYPES:
            raise InputError(f"dtype must be one of {', '.join(DTYPES)}, not {dtype!r}.")
        self._folder = None if store is None else StoreFolder(store)
        self._dtype = dtype
        self._latest_view: View | None = None

    def update(self, facts: Source, name: str | None = None, **options: Any) -> Update:
        """Teaches `facts` as a new phase, all or nothing. Calling it again resumes an interrupted update."""
        from cuqa_jax.engine import updating

        folder, read_options = self._store, ReadOptions(**options)
        folder.require_room()
        self._settings(self._used_manifest())
        file = reading.read_facts(facts, read_options, check=self._limit_check(self._used_manifest()))
        with folder.writing():
            manifest = self._used_manifest() or self._session.create(self._settings(None))
            trust_ids = bool(read_options.id_column)
            result = updating.update(self._view(manifest), file, name, self._settings(manifest), trust_ids)
            self._view(folder.require_manifest()).save_derived()
        return result

    @overload
    def ask(  # type: ignore[overload-overlap]
        self, questions: str, *, as_of: int | None = None, answer: Mode = "generate", explain: bool = False
    ) -> Answer: ...

    @overload
    def ask(
        self,
        questions: Iterable[str],
        *,
        as_of: int | None = None,
        answer: Mode = "generate",
        explain: bool = False,
    ) -> list[Answer]: ...

    def ask(
        self,
        questions: str | Iterable[str],
        *,
        as_of: int | None = None,
        answer: Mode = "generate",
        explain: bool = False,
    ) -> Answer | list[Answer]:
        """Answers one question, or several in their order.

        Args:
            as_of: Answer as the model did just after this phase was made; 0 is the base model.
            answer: `retrieve` gives a matched fact's stored answer without generating it.
            explain: Fill in each answer's nearest facts.
        """
        asked = [questions] if isinstance(questions, str) else list(questions)
        answers = self._read(lambda m: self._answer(m, self._view_as_of(m, as_of), asked, answer, explain))
        return answers[0] if isinstance(questions, str) else answers

    def read_questions(self, source: Source, **options: Any) -> list[str]:
        """The questions of a text or facts file, checked against the limits."""
        check = self._limit_check(self._manifest())
        return reading.read_questions(source, ReadOptions(**options), check=check)

    def evaluate(
        self,
        facts: Source,
        *,
        paraphrases: Source | None = None,
        unrelated: Source | None = None,
        predictions: str | os.PathLike[str] | None = None,
        as_of: int | None = None,
        answer: Mode = "generate",
        **options: Any,
    ) -> Evaluation:
        """Scores exact match on `facts`, and on their rephrase and locality fields if they have any.

        Args:
            paraphrases: More facts, in held-out wordings.
            unrelated: More questions whose answers should be the base model's.
            predictions: A new JSON Lines file for every answer, before and after the updates.
        """
        from cuqa_jax.engine import evaluation

        check = self._limit_check(self._manifest(), held_out=True)
        file = reading.read_facts(facts, ReadOptions(**options), check=check)
        skip = bool(options.get("skip_bad_rows"))
        reworded = (
            []
            if paraphrases is None
            else reading.read_facts(paraphrases, ReadOptions(skip_bad_rows=skip), check=check).rows
        )
        others = [] if unrelated is None else self.read_questions(unrelated, skip_bad_rows=skip)

        def score(manifest: Manifest | None) -> Evaluation:
            view = self._view_as_of(manifest, as_of)
            ask = functools.partial(self._answer, manifest, view, mode=answer)
            ask_base = functools.partial(self._answer, manifest, None)
            with _new_file(predictions) as out:
                origin = "retrieved" if answer == "retrieve" else "generated"
                return evaluation.evaluate(view, ask, ask_base, file, reworded, others, origin, out)

        return self._read(score)

    def log(self) -> list[LogEntry]:
        """Every operation, oldest first."""
        return [
            LogEntry(
                op.time,
                op.kind,
                op.phase,
                op.name,
                op.source,
                op.sha256,
                dict(op.counts),
                op.exact_match,
                list(op.active),
            )
            for op in self._store.require_manifest().history.operations
        ]

    def rollback(self, to: int) -> LogEntry:
        """Takes the phases after `to` out of use. Rolling back to one of them again brings it back."""
        from cuqa_jax.engine import editing

        return self._edit(lambda manifest: editing.rollback(self._session, manifest, to))

    def drop(self, phase: int) -> LogEntry:
        """Takes one phase out of use. What it superseded applies again."""
        from cuqa_jax.engine import editing

        return self._edit(lambda manifest: editing.drop(self._session, manifest, phase))

    def restore(self, phase: int) -> LogEntry:
        """Puts a dropped or rolled-back phase in use again."""
        from cuqa_jax.engine import editing

        return self._edit(lambda manifest: editing.restore(self._session, manifest, phase))

    def undo(self) -> LogEntry:
        """Takes back the latest operation that still stands, as far back as the latest compaction."""
        from cuqa_jax.engine import editing

        return self._edit(editing.undo)

    def retract(self, facts: Source, **options: Any) -> Retraction:
        """Takes out facts, named by question or id, without training. What they superseded applies again."""
        from cuqa_jax.engine import editing

        with self._writing() as manifest:
            view = self._view(manifest)
            check = functools.partial(editing.unknown_facts, view)
            file = reading.read_facts(facts, ReadOptions(**options), check=check, need_answers=False)
            operation, result = editing.retract(view, file)
            self._store.commit(manifest.then(operation))
        return result

    def compact(self, allow_loss: bool = False) -> LogEntry:
        """Retrains the live facts as one phase, and erases all others for good.

        Args:
            allow_loss: Go on even if the new phase fails to learn an answer that the store gives now.
        """
        from cuqa_jax.engine import updating

        with self._writing() as manifest:
            updating.compact(self._view(manifest), self._settings(manifest), allow_loss)
            self._view(self._store.require_manifest()).save_derived()
            return self.log()[-1]

    def verify(self) -> Verification:
        """Checks every file's hash, and generates the answer to every live question."""
        from cuqa_jax.engine import verifying

        return self._read(
            lambda manifest: verifying.verify(self._session, manifest or self._store.require_manifest())
        )

    @property
    def _store(self) -> StoreFolder:
        if self._folder is None:
            raise InputError("This needs a store.")
        return self._folder

    @functools.cached_property
    def _session(self) -> "Session":
        from cuqa_jax.engine.session import Session

        return Session(self._folder, self._model, self._dtype)

    def _manifest(self) -> Manifest | None:
        """None if there is only a base model: no store, or one that the first update has yet to create."""
        if self._folder is None or (self._model and not self._folder.has_files()):
            return None
        return self._folder.require_manifest()

    def _used_manifest(self) -> Manifest | None:
        """None until an operation has landed, so that a failed first update binds no model or settings."""
        manifest = self._store.manifest()
        return manifest if manifest and (manifest.history.operations or not self._model) else None

    def _settings(self, manifest: Manifest | None) -> Settings:
        return config_files.resolve(self._changes, manifest.settings if manifest else None)

    def _limit_check(
        self, manifest: Manifest | None, held_out: bool = False
    ) -> Callable[[Sequence[Row]], list[Problem]]:
        from cuqa_jax.engine import limits

        return lambda rows: limits.row_problems(self._session.backbone(manifest).tokenizer, rows, held_out)

    def _view(self, manifest: Manifest) -> "View":
        from cuqa_jax.engine.views import View

        view = self._latest_view
        if view is None or view.manifest is not manifest:
            view = self._latest_view = View(self._session, manifest, manifest.history.state())
        return view

    def _view_as_of(self, manifest: Manifest | None, phase: int | None) -> "View | None":
        from cuqa_jax.engine.views import View

        if manifest is None:
            if phase:
                raise InputError(f"There is no phase {phase} without a store.")
            return None
        if phase is not None:
            return View(self._session, manifest, manifest.history.as_of(phase))
        view = self._view(manifest)
        view.save_derived()
        return view

    def _answer(
        self,
        manifest: Manifest | None,
        view: "View | None",
        questions: Sequence[str],
        mode: Mode = "generate",
        explain: bool = False,
    ) -> list[Answer]:
        from cuqa_jax.engine import answering, limits

        if mode not in MODES:
            raise InputError(f"answer must be one of {', '.join(MODES)}, not {mode!r}.")
        for number, question in enumerate(questions, 1):
            if not isinstance(question, str) or not question.strip():
                raise InputError(f"Question {number} is empty or not text.")
        decoding, backbone = self._settings(manifest).decoding, self._session.backbone(manifest)
        if faults := list(limits.faults(backbone.tokenizer, questions, MAX_QUESTION_TOKENS)):
            raise InputError(" ".join(f"Question {place + 1} {why}." for place, why in faults))
        return answering.answer(backbone, view, questions, decoding, mode == "retrieve", explain)

    def _read(self, work: Callable[[Manifest | None], _T]) -> _T:
        """Starts `work` again if a compaction removed files from under it."""
        while True:
            manifest = self._manifest()
            try:
                return work(manifest)
            except (StoreError, OSError):
                if self._manifest() is manifest:
                    raise

    @contextlib.contextmanager
    def _writing(self) -> Iterator[Manifest]:
        self._store.require_manifest()
        with self._store.writing():
            yield self._store.require_manifest()

    def _edit(self, decide: Callable[[Manifest], Operation]) -> LogEntry:
        with self._writing() as manifest:
            self._store.commit(manifest.then(decide(manifest)))
            return self.log()[-1]


@contextlib.contextmanager
def _new_file(path: str | os.PathLike[str] | None) -> Iterator[Any]:
    """Never overwrites, since the path may be a mistyped facts file. A failed run leaves no file."""
    if path is None:
        yield None
        return
    try:
        file = Path(path).expanduser().open("x", encoding="utf-8")
    except OSError as error:
        raise InputError(f"{path} cannot be created: {error.strerror}.") from error
    try:
        with file:
            yield file
    except BaseException:
        Path(path).expanduser().unlink()
        raise
