import re

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gefl import constraints, wordlists
from gefl.constraints import constraints_of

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
    def read(text, name="words.txt"):
        (tmp_path / name).write_bytes(text.encode())
        return wordlists.read_words(tmp_path / name)

    return read


def table(words):
    told = constraints_of(words)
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
    told = constraints_of({"a": ["both", "-no", "strong^3", "half:0.5"], "b": ["both"], "c": ["x"]})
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
        ("hockey,baseball\npuck,bat\nice,inning\n", "or each column a class"),
        ("puck hockey:0.7,1\n", "MALLET's range format"),
        ("3 0.2 0.8\n", "MALLET's index format"),
        ("%\n1\ta\n%\nx\t2\n", "line 4: expected a word"),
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
        ("a,b,c\nd,e,f\ng,h,i\n", "each column is read as a class"),
        ("a: x #y, z\nb: w\n", "line 1: '#y, z' is a comment"),
        ("Wort,Klasse\na,x\nb,x\nc,y\nd,y\n", "if that line is a header"),
        ("hockey: puck, -puck\nbaseball: bat\n", "listed twice"),
        ("puck hockey\npower play hockey\nbat baseball\n", "makes 'play' a class"),
    ],
)
def test_likely_mistakes_warn(read, text, message):
    with pytest.warns(UserWarning, match=message):
        constraints_of(read(text))


@pytest.mark.filterwarnings("ignore")
@given(
    st.dictionaries(
        st.sampled_from("abcd"),
        st.lists(st.from_regex(r"-?[xy](\^[1-9])?", fullmatch=True)),
        min_size=2,
    )
)
def test_references_are_distributions(words):
    reference = constraints_of(words).reference
    assert (reference >= 0).all() and np.allclose(reference.sum(axis=1), 1)


@pytest.mark.parametrize(
    "name, text",
    [
        ("w.yml", "Hockey: [puck, power play]\nbaseball: [bat]\n"),
        ("w.yaml", "---\nice:\n  Hockey:\n  - puck\n  - 'power play'\nbaseball: bat\n"),
        ("w.txt", "Hockey:\n  - puck\n  - power play\nbaseball:\n  - bat\n"),
        ("w.dic", "%\n01\tHockey\n2\tbaseball (Ball)\n%\npuck\t1\npower play 1\nbat\t\t2\n"),
        ("w.csv", "term,sport\npuck,Hockey\npower play,Hockey\nbat,baseball\n"),
        ("w.csv", 'Hockey,"puck, power play"\nbaseball,bat\n'),
        ("w.csv", 'Class,Words\nHockey,"puck\npower play"\nbaseball,bat\n'),
        ("w.csv", "class,word 1,word 2\nHockey,puck,power play\nbaseball,bat,\n"),
        ("w.csv", "sep=;\npuck;Hockey\npower play;Hockey\nbat;baseball\n"),
        ("w.txt", "Hockey: puck\u060c power play\u061b\nbaseball: bat\uff1b\n"),
    ],
)
def test_other_tools_formats_say_the_same(read, name, text):
    assert table(read(text, name)) == table(CLEAN)


def test_a_column_or_a_row_for_each_class(read, tmp_path):
    expected = {"a": ["u", "v"], "b": ["w x"], "c": ["y"]}
    assert read("a,b,c\nu,w x,y\nv,,\n") == read("b,w x\nc,y\na,u,v\n") == expected
    book = openpyxl.Workbook()
    for row in "abc", ["u", "w x", "y"], "v":
        book.active.append(list(row))
    book.save(tmp_path / "w.xlsx")
    assert wordlists.read_words(tmp_path / "w.xlsx") == expected


def test_lbl2vecs_keywords_are_parted_by_spaces(read):
    assert read("class_index;class_name;keywords\n1;A;x y\n2;B;z\n") == {
        "A": ["x", "y"],
        "B": ["z"],
    }


def test_hashtags_under_a_header(read):
    assert read("#old,a\nword,class\n#tag,a\n# note, b\nx,b\n") == {"a": ["#tag"], "b": ["x"]}


def test_yaml_keeps_words_as_written_and_refuses_a_flood(read):
    assert read("no: [yes, 404]\nb: {x: 2}\n", "w.yml") == {"no": ["yes", "404"], "b": ["x^2"]}
    levels = [f"l{i + 1}: &l{i + 1} [{', '.join([f'*l{i}'] * 9)}]" for i in range(12)]
    for text in "\n".join(["l0: &l0 [x]", *levels]), "a: &a [*a]":
        with pytest.raises(ValueError, match="the limit is|too deeply"):
            read(text, "w.yml")
    with pytest.raises(ValueError, match="line 1.*in quotes"):
        read("tax: [*steuer]", "w.yml")


@pytest.mark.parametrize(
    "name, text",
    [
        ("w.json", '```json\n{"Hockey": ["puck", "power play"], "baseball": ["bat"]}\n```\n'),
        ("w.yml", "```yaml\nHockey: [puck, power play]\nbaseball: [bat]\n```\n"),
        ("w.csv", "word,class,code\npuck,Hockey,1\npower play,Hockey,1\nbat,baseball,2\n"),
        ("w.csv", "class_name,keywords\nHockey,puck\nHockey,power play\nbaseball,bat\n"),
        ("w.csv", ",puck,Hockey\n,power play,Hockey\n,bat,baseball\n"),
        (
            "w.csv",
            "word,class\n# no #tags, yet\npuck,Hockey #disc\npower play,Hockey\nbat,baseball",
        ),
    ],
)
def test_what_surrounds_the_words_is_left_out(read, name, text):
    assert table(read(text, name)) == table(CLEAN)


@pytest.mark.parametrize(
    "text",
    [
        "puck,hockey\nfeature,code\nbug,code\n",
        "class,school\nexam,school\npuck,hockey\n",
        "seed,garden\npuck,hockey\nice,hockey\n",
    ],
)
def test_a_word_that_could_name_a_column_is_kept(read, text):
    found = {f"{word},{name}" for name, words in read(text).items() for word in words}
    assert found == set(text.split())


@pytest.mark.parametrize(
    "name, text, message",
    [
        ("w.csv", "Sports,,\na,b,c\nu,v,w\nx,y,\n", "line 1: it may be a title"),
        ("w.csv", "a,b,c\nu,,w\nx,y,z\n", "line 2: an empty cell"),
        ("w.yml", "- name: a\n  words: [x]\n- name: b\n  words: [y]\n", "a list of records"),
        ("w.json", '// mine\n{\n"a": ["x"]\n}', "line 1: not valid JSON.*no comments"),
    ],
)
def test_what_would_give_wrong_classes_is_refused(read, name, text, message):
    with pytest.raises(ValueError, match=message):
        read(text, name)


def test_of_two_class_columns_the_one_in_use_is_named(read):
    with pytest.warns(UserWarning, match="'label' is used"):
        assert read("word,topic,label\nx,a,b\n") == {"b": ["x"]}


def test_only_a_workbook_has_sheets(tmp_path):
    with pytest.raises(ValueError, match="leave out sheet="):
        wordlists.read_words(tmp_path / "w.csv", sheet="May")


@pytest.mark.parametrize(
    "text", ["[" * 100_000, '{"a":' * 700 + "1" + "}" * 700, "a: [b, " * 5000 + "]"], ids=range(3)
)
def test_deep_nesting_is_refused_with_the_files_name(read, text):
    with pytest.raises(ValueError, match="words.txt"):
        read(text)


FLAGS = [("glad", "anger", 0), ("glad", "joy", 1), ("rage", "anger", 1), ("rage", "joy", 0)]


@pytest.mark.parametrize("separator", ["\t", ",", ";", " "])
@pytest.mark.parametrize("header", ["", "word emotion association", "Word Class Flag", "a b c"])
def test_only_the_flagged_rows_of_a_lexicon_count(read, separator, header):
    lines = [header.split(), *FLAGS] if header else FLAGS
    text = "".join(separator.join(map(str, line)) + "\n" for line in lines)
    assert read(text) == {"joy": ["glad"], "anger": ["rage"]}


def test_flags_in_any_column_and_spelling(read):
    for header in "association,emotion,word", "flag,class,word,source":
        rows = [f"{spelt(flag)},{y},{word}" for word, y, flag in FLAGS for spelt in (bool, float)]
        expected = {"joy": ["glad"] * 2, "anger": ["rage"] * 2}
        assert read("\n".join([header, *rows])) == expected
    assert read("rage\tanger\t1\nglad\tjoy\t1\n") == {"anger": ["rage"], "joy": ["glad"]}


def test_lists_that_only_look_like_other_formats(read):
    assert read('{"label": "sticker, tag", "pattern": "dots"}')["label"] == ["sticker", "tag"]
    assert read("%\n1\ta\n%\ni <3\t1\n") == {"a": ["i <3"]}


def test_a_column_of_0_and_1_may_be_no_flag(read):
    both = {"a": ["x", "y"], "b": ["z", "x"]}
    assert read("word,class,code\nx,a,0\ny,a,0\nz,b,1\nx,b,1\n") == both
    assert read("word,class,seen\nx,a,0\ny,a,1\nz,b,1\n") == {"a": ["x", "y"], "b": ["z"]}
    assert read("x 0\ny 1\nz 0 1\n") == {"0": ["x", "z"], "1": ["y", "z"]}
    assert read("class,word,flag\na,x,1\nb,x,0\na,y,0\nb,y,1\n") == {"a": ["x"], "b": ["y"]}


@pytest.mark.parametrize(
    "text, name",
    [
        ('{"label": "DAY", "pattern": "Sunday"}', "spaCy"),
        ('[\n{"pattern": [{"lower": "a"}],\n "label": "A"}]', "spaCy"),
        ("FOOD\r\n\tFRUIT\r\n\t\tAPPLE* (1)\r\n", "WordStat"),
        ("BIG NEWS\n\tPUCK (1.5)\n", "line 2.*WordStat"),
        ("word,anger,joy\nrage,1,0\nglad,0,1\n", "0 and 1 for each class"),
        ("English Word\tanger\tjoy\nrage\t1\t0\nglad\t0\t1\n", "0 and 1 for each class"),
        ("a\tx\t0.9\nb\tx\t0.8\nc\ty\t0.7\nd\ty\t0.6\n", "no header"),
        ("%\n1\ta\n53\tb\n%\n(53) like*\t1\n", "line 5.*conditions"),
        ("%\n1\ta\n53\tb\n%\nkind (1)\t53\n", "line 5.*conditions"),
    ],
)
def test_a_format_that_is_not_read_is_named(read, text, name):
    with pytest.raises(ValueError, match=name):
        read(text)


@pytest.mark.parametrize("mark", ["__", "''"])
def test_a_yaml_headings_own_words_are_its_own(read, mark):
    text = f"sport:\n  {mark}:\n    - game\n  golf:\n    - putt\nfood:\n  {mark}: [soup]\n"
    assert read(text, "w.yml") == {"sport": ["game"], "golf": ["putt"], "food": ["soup"]}


@pytest.mark.parametrize("form", ["w{} a\n", "w{},a\n", "w{}, "])
def test_too_long_a_list_is_refused_before_its_words_are_read(read, monkeypatch, form):
    monkeypatch.setattr("gefl.constraints.parse_entry", None)
    with pytest.raises(ValueError, match="the limit is 20,000 words"):
        read("a: " * (form[-1] == " ") + "".join(map(form.format, range(300_000))))


def test_a_number_has_one_reading():
    """Or a long row of digits would take a time that is quadratic in it."""
    assert not re.fullmatch(constraints.NUMBER, "1" * 1_000_000 + "x")
    assert all(re.fullmatch(constraints.NUMBER, one) for one in ("1", "1.", ".5", "1.5e-3"))
