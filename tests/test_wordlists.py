import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gefl import entries, wordlists

CLEAN = {"Hockey": ["puck", "power play"], "baseball": ["bat"]}
FORMS = [
    'puck Hockey\n"power play" hockey\nbat baseball\n',
    '\ufeff# sports\r\n\r\n  PUCK\tHockey  # the disc\r\n"Power  Play"   HOCKEY\r\nbat baseball',
    'puck Hockey:0.9 baseball:0.1\n"power play" Hockey:0.9 baseball:0.1\nbat baseball:0.9 '
    "Hockey:0.1\n",
    "Hockey: puck, power play\nbaseball : bat,\n",
    "Hockey: puck\nbaseball: bat\nhockey: \u201cpower play\u201d\n",
    "puck,Hockey\npower play,Hockey\nbat,baseball\n",
    "My words;\n;\nClass;Word\nHockey;puck\nHockey;power play\n;\nbaseball;bat\n",
    "puck\tHockey\npower play\tHockey\nbat\tbaseball\n",
    '{"Hockey": ["puck"], "baseball": ["bat"], "Hockey": ["power play"]}',
]


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "words.txt").write_bytes(text.encode())
        return wordlists.read_words(tmp_path / "words.txt")

    return read


def table(words):
    told = entries.constraints(words)
    return told.classes, dict(zip(told.words, told.reference.round(9).tolist(), strict=True))


@pytest.mark.parametrize("text", FORMS)
def test_every_format_says_the_same(read, text):
    assert table(read(text)) == table(CLEAN)


@pytest.mark.parametrize("text", FORMS)
def test_a_word_can_be_added_and_taken_back_in_every_format(read, text):
    longer = wordlists.with_word(text.lstrip("\ufeff"), "inning", "baseball")
    assert table(read(longer)) == table(CLEAN | {"baseball": ["bat", "inning"]})
    assert table(read(wordlists.without_word(longer, "inning", "baseball"))) == table(CLEAN)


def test_a_class_may_have_words_that_name_columns(read):
    assert read("school: exam, class, term\nsports: ball, coach, game\n")["school"] == [
        "exam",
        "class",
        "term",
    ]


def test_marks():
    told = entries.constraints(
        {"a": ["both", "-no", "strong^3", "half:0.5"], "b": ["both"], "c": ["x"]}
    )
    reference = dict(zip(told.words, told.reference, strict=True))
    assert reference["both"] == pytest.approx([0.45, 0.45, 0.1])
    assert reference["half"] == pytest.approx([0.5, 0.25, 0.25])
    assert reference["no"][0] < 0.01 and reference["no"][1] == reference["no"][2]
    assert told.strengths[told.words.index("strong")] == 3


@pytest.mark.parametrize(
    "text, message",
    [
        ("puck hockey\nbat baseball\nlonely\n", "words.txt, line 3"),
        ("puck hockey:0.9 baseball:0.9\n", "line 1: the shares sum to 1.8"),
        ("hockey: pu*ck\nbaseball: bat\n", "line 1: cannot read the word"),
        ("hockey,puck\nhockey,ice\nbaseball,bat\n", "first column looks like the classes"),
        ('{"hockey": ["puck"],\n', "line 2: not valid JSON"),
        ("baseball: bat\nhockey: puck:0,7\n", "line 2.*decimal point"),
        ("# nothing\n", "has no words"),
    ],
)
def test_a_line_that_cannot_be_read_is_an_error(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


@pytest.mark.parametrize(
    "text, message",
    [
        ("puck hockey\nice hocky\nbat baseball\n", "nearly alike"),
        (
            "puck hockey\nbat baseball\npuck baseball\n",
            "listed twice in conflict, on lines 1 and 3",
        ),
        ("hockey,baseball\npuck,bat\nice,inning\n", "if each column is a class"),
        ("hockey: puck, -puck\nbaseball: bat\n", "listed twice"),
        ("puck hockey\npower play hockey\nbat baseball\n", "makes 'play' a class"),
    ],
)
def test_likely_mistakes_warn(read, text, message):
    with pytest.warns(UserWarning, match=message):
        entries.constraints(read(text))


@pytest.mark.filterwarnings("ignore")
@given(
    st.dictionaries(
        st.sampled_from("abcd"),
        st.lists(st.from_regex(r"-?[xy](\^[1-9])?", fullmatch=True)),
        min_size=2,
    )
)
def test_references_are_distributions(words):
    reference = entries.constraints(words).reference
    assert (reference >= 0).all() and np.allclose(reference.sum(axis=1), 1)
