"""From questions to answers: select a fact, open its gate, decode."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cuqa_jax import hosts, progress
from cuqa_jax.config import DecodingSettings
from cuqa_jax.data.packing import Ragged
from cuqa_jax.engine import limits, novelty
from cuqa_jax.engine.views import View
from cuqa_jax.facts import Fact
from cuqa_jax.model import decoding, encoding, forcing, generating, plugins
from cuqa_jax.model.backbone import Backbone
from cuqa_jax.model.codes import fact_codes
from cuqa_jax.results import Answer
from cuqa_jax.selector.memory import Match
from cuqa_jax.store.ledger import Wording

_QUESTIONS_AT_ONCE = 8192


class Output(NamedTuple):
    text: str
    truncated: bool
    log_probs: Sequence[float] = ()
    """Of each token, where the decoding loop ran."""


def _outputs(backbone: Backbone, generated: list[decoding.Generated]) -> list[Output]:
    texts = backbone.tokenizer.decode([one.tokens for one in generated])
    return [
        Output(text, one.tokens[-1] != backbone.tokenizer.eos_id, one.log_probs)
        for text, one in zip(texts, generated, strict=True)
    ]


def generate_base(
    backbone: Backbone, encoded: encoding.Encoded, rows: np.ndarray, settings: DecodingSettings
) -> list[Output]:
    return _outputs(backbone, generating.generate(backbone.model, encoded, rows, settings))


def generate_plugged(
    backbone: Backbone,
    encoded: encoding.Encoded,
    rows: np.ndarray,
    facts: Sequence[Fact],
    bank: plugins.Bank,
    gates: np.ndarray,
    settings: DecodingSettings,
    leads: np.ndarray | None = None,
) -> list[Output]:
    """Greedy outputs for the questions at `rows`, each with its gate and its matched fact.

    The fact's answer is a draft. Where one decoder pass shows that greedy decoding picks each of its
    tokens, that is the output; the other questions go through the decoding loop.

    Args:
        leads: The result of that pass, if the caller has it.
    """
    drafts = backbone.tokenizer.encode([fact.answer for fact in facts])
    plugged = decoding.Plugged(bank, gates, fact_codes([fact.name for fact in facts]))
    pairs = forcing.Pairs(encoded, Ragged.of(drafts), gates, plugged.codes)
    unsure = np.arange(len(rows))
    if settings.repetition_penalty == 1:
        leads = forcing.check(backbone.model, bank, pairs, rows, unsure).leads if leads is None else leads
        unsure = np.flatnonzero(
            (leads <= forcing.SURE_LEAD) | (pairs.answers.lengths > settings.answer_tokens)
        )
    # The user's spelling stands for the same tokens, and keeps the characters that T5 lacks.
    outputs = [Output(fact.answer, False) for fact in facts]
    generated = generating.generate(backbone.model, encoded, rows[unsure], settings, plugged.take(unsure))
    for i, one, output in zip(unsure, generated, _outputs(backbone, generated), strict=True):
        if one.tokens != drafts[i]:
            outputs[i] = output
    return outputs


def answer(
    backbone: Backbone,
    view: View | None,
    questions: Sequence[str],
    settings: DecodingSettings,
    retrieve: bool = False,
    explain: bool = False,
    remember: bool = False,
) -> list[Answer]:
    """Answers questions that are within the limits. Without a `view`, the base model answers them all.

    Args:
        remember: Lets stored questions have the answers that were generated for them in their update.
    """
    distinct = list(dict.fromkeys(questions))
    if hosts.several():
        hosts.require_same(repr((distinct, view and view.state.identity())).encode(), "questions and store")
    answers: dict[str, Answer] = {}
    if remember and view and not retrieve and not explain:
        answers = {question: known for question in distinct if (known := view.remembered(question))}
        distinct = [question for question in distinct if question not in answers]
    with progress.bar("Answering", len(distinct), "questions") as bar:
        for start in range(0, len(distinct), _QUESTIONS_AT_ONCE):
            batch = _Batch(backbone, view, distinct[start : start + _QUESTIONS_AT_ONCE], settings, explain)
            answers |= {answer.question: answer for answer in batch.answers(retrieve)}
            bar.update(len(batch.questions))
    return [answers[question] for question in questions]


class _Batch:
    def __init__(
        self,
        backbone: Backbone,
        view: View | None,
        questions: list[str],
        settings: DecodingSettings,
        explain: bool,
    ) -> None:
        self.backbone, self.view, self.questions, self.settings = backbone, view, questions, settings
        self.explain = explain
        self.matches = [Match(None, 0.0, ())] * len(questions)
        self.matched: dict[int, Wording] = {}
        self.inputs = list(questions)
        self.encoded: encoding.Encoded | None = None
        if view is not None and view.ledger.wordings:
            self._select(view)

    def _encode(self, rows: Sequence[int]) -> encoding.Encoded:
        tokens = limits.question_tokens(
            self.backbone.tokenizer, [self.inputs[i] for i in rows], self.settings
        )
        return encoding.encode(self.backbone.model, tokens)

    def _select(self, view: View) -> None:
        ledger, searched = view.ledger, []
        for i, question in enumerate(self.questions):
            if (number := view.memory.exact(question)) is not None:
                self.inputs[i] = view.input_of(ledger.wordings[number])
                self.matches[i] = Match(number, 1.0, ())
            if number is None or self.explain:
                searched.append(i)
        space = view.session.key_space(view.manifest)
        if space.needs_encoder:
            self.encoded = self._encode(range(len(self.inputs)))
            keys = space.keys(self.inputs, self.encoded)[searched]
        else:
            keys = space.keys([self.questions[i] for i in searched])
        for i, match in zip(
            searched, view.memory.match([self.questions[i] for i in searched], keys), strict=True
        ):
            self.matches[i] = match
        # An approximate index may differ between hosts, and they must open the same gates.
        chosen = hosts.gather([-1 if match.wording is None else match.wording for match in self.matches])[0]
        self.matched = {i: ledger.wordings[number] for i, number in enumerate(chosen.tolist()) if number >= 0}

    def _generate(self, wanted: list[int]) -> dict[int, Output]:
        encoded = self.encoded or self._encode(wanted)
        row_of = {i: i if self.encoded else row for row, i in enumerate(wanted)}
        closed = [i for i in wanted if i not in self.matched]
        rows = np.array([row_of[i] for i in closed], int)
        outputs = dict(zip(closed, generate_base(self.backbone, encoded, rows, self.settings), strict=True))
        if (view := self.view) is None:
            return outputs
        parts = {i: view.part_of(self.matched[i].owner) for i in wanted if i in self.matched}
        for group in view.banks_for(list(parts.values())):
            positions = {part: position for position, part in enumerate(group)}
            opened = [i for i, part in parts.items() if part in positions]
            bank = view.bank(group)
            gates = plugins.gates(
                bank,
                np.array([positions[parts[i]] for i in opened]),
                view.manifest.settings.plugin.cumulative,
            )
            facts = [view.ledger.facts[self.matched[i].owner] for i in opened]
            rows = np.array([row_of[i] for i in opened])
            generated = generate_plugged(self.backbone, encoded, rows, facts, bank, gates, self.settings)
            outputs |= dict(zip(opened, generated, strict=True))
        return outputs

    def answers(self, retrieve: bool) -> list[Answer]:
        generated = self._generate(
            [i for i in range(len(self.questions)) if not (retrieve and i in self.matched)]
        )
        facts = self.view.ledger.facts if self.view else {}
        answers = []
        for i, (question, match) in enumerate(zip(self.questions, self.matches, strict=True)):
            wording = self.matched.get(i)
            output = generated.get(i) or Output(facts[self.matched[i].owner].answer, False)
            confidence = None if wording else novelty.confidence(output.log_probs)
            answers.append(
                Answer(
                    question,
                    output.text,
                    wording.owner.phase if wording else None,
                    match.score,
                    wording.question if wording else None,
                    "generated" if i in generated else "retrieved",
                    output.truncated,
                    novelty.nearest(self.view, match) if self.view and self.explain else (),
                    confidence,
                    novelty.is_unsure(confidence),
                    novelty.choices(self.view, match) if self.view else (),
                )
            )
        return answers
