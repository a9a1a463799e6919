import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gefl import entries, terms


@pytest.mark.parametrize(
    "word, yes, no",
    [
        ("c++", "I like C++.", "plain c, or c+"),
        ("401k", "my 401K plan", "my 1401k plan"),
        ("covid-19", "(COVID-19)", "covid-199"),
        ("power play", "a Power\nplay goal", "power, play"),
        ("goalie*", "two Goalies", "exgoalie"),
        ("caf\u00e9", unicodedata.normalize("NFD", "CAF\u00c9 noir"), "cafe"),
        (
            "\u0915\u093f\u0924\u093e\u092c",
            "\u092f\u0939 \u0915\u093f\u0924\u093e\u092c\u0964",
            "\u0915 \u0924 \u092c",
        ),
        (
            "\u8db3\u7403\u8d5b",
            "\u6211\u770b\u8db3\u7403\u8d5b\u4e86",
            "\u6211\u770b\u7bee\u7403\u8d5b\u4e86",
        ),
    ],
)
@pytest.mark.parametrize("paper", [False, True])
def test_users_words_match_where_they_should(word, yes, no, paper):
    counter = terms.Terms([word], paper)
    assert (counter(yes).count(counter.names[0]), counter(no).count(counter.names[0])) == (1, 0)


def test_scripts_without_spaces_become_character_ngrams():
    assert terms.Terms([])("tv\u8db3\u7403") == ["tv", "\u8db3", "\u7403", "\u8db3\u7403"]


@given(st.text())
def test_unicode_form_changes_nothing(text):
    assert terms.Terms([])(unicodedata.normalize("NFD", text)) == terms.Terms([])(
        unicodedata.normalize("NFC", text)
    )


@given(st.text("abc 1+-", max_size=30), st.text("abc", min_size=1, max_size=2))
def test_a_prefix_matches_wherever_its_word_does(text, word):
    counter = terms.Terms([entries.fold(word), f"{word}*"])
    assert counter(text).count(counter.names[1]) >= counter(text).count(counter.names[0])
