import pytest

from cuqa_jax.selector import words


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("Who's Acme’s CEO?", "who is acme 's ceo"),
        ("Why can't it reach 1,000.5 in v2.1?", "why can not it reach 1000.5 in version 2.1"),
        ("Who is No. 1 in the U.S.?", "who is number 1 in the usa"),
        ("What is -5 + 3 - 2 in C#?", "what is -5 + 3 - 2 in c #"),
        ("谁是Ｂｏｂ", "谁 是 bob"),
        ("भारत की राजधानी", "भारत की राजधानी"),
        ("?!", ""),
    ],
)
def test_split(question, expected):
    assert words.split(question)[0] == expected.split()


def test_capitals_mark_names_only_where_they_stand_out():
    assert words.split("Who wrote Red Moon?")[1] == [False, False, True, True]
    assert words.split("IBM is where?")[1] == [True, False, False]
    assert not any(words.split("WHO WROTE RED MOON?")[1] + words.split("Who Wrote Red Moon?")[1])


@pytest.mark.parametrize(
    "forms",
    ["win wins won winning", "city cities", "create created creating", "3 three third 3rd iii", "die death"],
)
def test_inflections_share_a_stem(forms):
    assert len(set(map(words.stem, forms.split()))) == 1


def test_accents_are_dropped_from_latin_letters_only():
    assert words.unaccented("łódź") == "lodz"
    assert words.unaccented("йод") == "йод"
