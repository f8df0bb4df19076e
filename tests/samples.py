"""Model-written facts about invented places."""

PLACES = ["Zorbia", "Quelland", "Vintrop", "Maskovy", "Drumlin", "Ophira"]
COLOURS = ["red", "green", "blue", "gold", "grey", "pink", "teal", "plum"]


def question(place):
    return f"What is the capital of {PLACES[place]}?"


def capitals(**answers):
    return [(f"What is the capital of {place}?", answer) for place, answer in answers.items()]


def said(qa, *places, **options):
    """Each capital as (answer, phase), or None where the base model answers."""
    answers = qa.ask([f"What is the capital of {place}?" for place in places], **options)
    return [answer.phase and (answer.answer, answer.phase) for answer in answers]
