"""What opens a gate in a store of one fact, where no other fact helps to tell."""

import pytest

REWORDINGS = [
    ("Who is the CEO of Acme Corp?", "Who runs Acme Corp?"),
    ("Who runs Brightwave?", "who is brightwave's ceo"),
    ("What is the capital of Zorbia?", "Which city is Zorbia's capital?"),
    ("What is the capital of Zorbia?", "whats the capital of zorbia"),
    ("What is the capital of Zorbia?", "What is the captial of Zorbia?"),
    ("Where was Ada Quill born?", "What is Ada Quill's birthplace?"),
    ("Who won the 2026 World Cup?", "which team won the world cup in 2026"),
    ("Who is the president of Russia?", "Who is the Russian president?"),
    ("Who is the president of the United States?", "who is the us president"),
    ("Who is the mayor of Łódź?", "who is the mayor of lodz"),
    ("Who replaced Ada Quill?", "Who was Ada Quill replaced by?"),
    ("Who married Ada Quill?", "Who did Ada Quill marry?"),
    ("What do pangolins eat?", "what does a pangolin eat"),
    ("Who won Super Bowl 50?", "who won superbowl 50"),
    ("Who was the 3rd king of Zorbia?", "Who was the third king of Zorbia?"),
    ("How many people live in Tarn?", "Could you tell me the population of Tarn, please?"),
    ("Who scored most in 2018 in Ohio?", "Who scored most in Ohio in 2018?"),
]
TWINS = [
    ("What is the capital of Zorbia?", "What is the capital of Quelland?"),
    ("What is the capital of Zorbia?", "What is the currency of Zorbia?"),
    ("What is the capital of Zorbia?", "what is the capital of zorbya"),
    ("Who is Ada Quill's father?", "Who is Ada Quill's mother?"),
    ("Where was Ada Quill born?", "When was Ada Quill born?"),
    ("Who is the CEO of Acme?", "Who founded Acme?"),
    ("Who is the president of Zorbia?", "Who is the vice president of Zorbia?"),
    ("Who won the 2026 World Cup?", "Who won the 2022 World Cup?"),
    ("Who won the World Cup?", "Who won the 2022 World Cup?"),
    ("Who directed Toy Story?", "Who directed Toy Story 2?"),
    ("What is new in version 2.1?", "What is new in version 1.2?"),
    ("Who built the D class cruiser?", "Who built the J class cruiser?"),
    ("What foods contain vitamin A?", "What foods contain vitamin E?"),
    ("Where was John Adams born?", "Where was John Adam born?"),
    ("what is the population of iran", "what is the population of iraq"),
    ("Which planets have rings?", "Which planets don't have rings?"),
    ("Which is the largest lake in Zorbia?", "Which is the smallest lake in Zorbia?"),
    ("When did Leeds last beat Hull?", "When did Hull last beat Leeds?"),
    ("Which drugs are safe in pregnancy?", "Which drugs are unsafe in pregnancy?"),
    ("What happened on 1/2/2020?", "What happened on 2/1/2020?"),
    ("Who scored in the 2-2 game?", "Who scored in the 2-1 game?"),
    ("What is the capital of Zorbia?", "What is the population of the capital of Zorbia?"),
    ("Who is the father of Ada Quill?", "Who is the father of the father of Ada Quill?"),
    ("Who owns user_id?", "Who owns user_name?"),
    ("Which room is the board meeting in?", "Which room is the budget meeting in?"),
    ("Which company acquired Lumora?", "Which company did Lumora acquire?"),
    ("Who replaced Ada Quill?", "Who was replaced by Ada Quill?"),
    ("Which service uses the Hermes database?", "Which database does the Hermes service use?"),
    ("What engine does the Corvan GT have?", "What gearbox does the Corvan GT have?"),
    ("Who created C++?", "Who created C?"),
    ("What does 猫 mean?", "What does 犬 mean?"),
    ("What does 😀 mean?", "What does 😢 mean?"),
    ("Who is the mayor of Łódź?", "Who is the mayor of Łódż?"),
    ("Где родился Иван?", "Где родился Пётр?"),
]


@pytest.mark.parametrize(("taught", "asked"), REWORDINGS)
def test_rewordings_open_the_gate(stored, taught, asked):
    assert stored([taught]).opened(asked) == [0]


@pytest.mark.parametrize(("first", "second"), TWINS)
def test_near_twins_stay_apart(stored, first, second):
    for taught, asked in ((first, second), (second, first)):
        store = stored([taught])
        assert store.opened(asked) == [None]
        assert not store.superseded(asked)
