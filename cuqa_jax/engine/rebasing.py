"""A store's live facts as the rows of an update, to teach them on another base model."""

import hashlib
import os
from pathlib import Path, PurePath

from cuqa_jax.data.reading import Check, FactsFile
from cuqa_jax.engine.views import View
from cuqa_jax.errors import InputError, StoreError
from cuqa_jax.rows import Row


def require_outside(store: str, out: str | os.PathLike[str]) -> None:
    old, new = (Path(path).expanduser().resolve() for path in (store, out))
    if new.is_relative_to(old):
        raise InputError(f"The new store must be outside {store}, which stays as it is.")


def live_rows(view: View) -> FactsFile:
    """Rows that group into exactly the live facts, with their inherited wordings. Each id takes a row."""
    store = view.session.folder.name
    rows = [
        Row(fact.questions[0], fact.answer, fact.aliases, fact.questions[1:], name, fact.source, line=line)
        for line, fact in enumerate(view.ledger.live_facts(), 1)
        for name in fact.ids or [None]
    ]
    if not rows:
        raise StoreError(f"{store} has no facts in use, so there is nothing to teach.")
    return FactsFile(rows, [], PurePath(store).name, hashlib.sha256(repr(rows).encode()).hexdigest(), "fact")


def require_within_limits(file: FactsFile, check: Check) -> None:
    """Another tokenizer can make a text too long."""
    if problems := check(file.rows):
        questions = {row.line: row.question for row in file.rows}
        listed = dict.fromkeys(f"  {questions[problem.line][:80]}: {problem.reason}" for problem in problems)
        raise InputError("\n".join(["The new model cannot take these facts. Retract them first:", *listed]))
