import csv
import pickle
import sys
import zipfile

import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gefl import documents


def read(folder, name, content, **options):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return list(documents.read_documents(folder / name, **options))


@pytest.mark.parametrize(
    "name, content, options",
    [
        ("a.txt", "one, two\n\n\u00e9t\u00e9\n", {}),
        ("a.txt", "one, two\r\n\u00e9t\u00e9".encode("cp1252"), {"encoding": "cp1252"}),
        ("a.CSV", '\ufeffid;TEXT \r\n1;one, two\r\n \r\n2;"\u00e9t\u00e9"\r\n', {}),
        ("a.csv", 'Tickets for May,\n\nid,text\n1,"one, two"\n2,\u00e9t\u00e9\n', {}),
        ("a.csv", '```csv\nid,text\n1,"one, two"\n2,\u00e9t\u00e9\n```\n', {}),
        ("a.csv", 'Tickets, May\nid,text\n1,"one, two"\n2,\u00e9t\u00e9\n', {}),
        ("a.txt", "n\ttext\n1\tone, two\n2\t\u00e9t\u00e9\n", {}),
        ("a.csv", 'body\n"one, two"\n\u00e9t\u00e9\n', {}),
        (
            "a.tsv",
            "n\tBody\n1\tone, two\n2\t\u00e9t\u00e9\n".encode("utf-16"),
            {"text_column": "body", "encoding": "utf-16"},
        ),
        ("a.jsonl", '{"Text": "one, two", "n": 1}\n\n{"Text": "\\u00e9t\\u00e9", "n": null}\n', {}),
    ],
)
def test_files_as_users_save_them(tmp_path, name, content, options):
    assert [d.text for d in read(tmp_path, name, content, **options)] == [
        "one, two",
        "\u00e9t\u00e9",
    ]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.text('ab ,;"\t\n', max_size=12), min_size=1, max_size=5), st.sampled_from(",;\t")
)
def test_whatever_a_csv_writer_writes_is_read_back(tmp_path, texts, delimiter):
    with open(tmp_path / "a.csv", "w", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([("id", "text"), *enumerate(texts)])
    assert [d.text for d in documents.read_documents(tmp_path / "a.csv")] == texts


def test_a_header_that_may_be_a_document_is_named(tmp_path):
    with pytest.warns(UserWarning, match="'refund please' is taken as the column's name"):
        assert len(read(tmp_path, "a.csv", "refund please\nparcel late\n")) == 1


def test_a_sentence_with_commas_is_no_header(tmp_path):
    lines = ["Call, text, or email us", "We are open late", "Thanks, all"]
    assert [d.text for d in read(tmp_path, "a.txt", "\n".join(lines))] == lines


def test_a_very_long_cell(tmp_path):
    assert len(read(tmp_path, "a.csv", "id,text\n1," + "word " * 100_000)[0].text) == 500_000


def test_folders_name_the_classes(tmp_path):
    for name in "b/2.txt", "a/1.txt", "a/.DS_Store":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    found = [document[:3] for document in documents.read_documents(tmp_path)]
    assert found == [("a/1.txt", "a/1.txt", "a"), ("b/2.txt", "b/2.txt", "b")]


@pytest.mark.parametrize(
    "name, content, message",
    [
        ("a.csv", "id,subject,body\n1,a,b\n", r"\['id', 'subject', 'body'\] with text_column="),
        (
            "a.csv",
            "n,channel,body\n1,mail,a\n2,text,b\n3,mail,c\n",
            r"\['n', 'channel', 'body'\] with text_column=",
        ),
        ("a.csv", "id,text\n1,one\n2,two, three\n", "line 3: 3 cells"),
        ("a.csv", 'id,text\n1,"open\n2,two\n', "line 2.*quotes"),
        ("a.txt", b"caf\xe9 noir", "a.txt: it is not utf-8.*encoding="),
        ("a.xlsx", b"PK\x03\x04....", "as a workbook.*CSV"),
        ("a.png", b"\x89PNG\r\n", "an image"),
        ("export", "id,body\n1,one\n", "text_column="),
        ("a.pdf", b"%PDF-1.7", "PDF"),
        ("a.jsonl", '{"text": "a"}\n[1]\n', "line 2"),
        ("a.txt", "x" * 10_000_001, "line 1: it is longer than the limit"),
    ],
    ids=range(11),
)
def test_what_cannot_be_read_names_the_cause(tmp_path, name, content, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, name, content)


def texts(*arguments, **options):
    return [document.text for document in read(*arguments, **options)]


@pytest.mark.parametrize(
    "content, expected",
    [
        ('text\na\n""\n\nb\n', ["a", "", "b"]),
        ("n,text\n1,a\n,\n3\n", ["a", "", ""]),
        ("note\nfine\nMail, text, or call\nbad\n", ["fine", "Mail, text, or call", "bad"]),
        ("note\nfine\ntext\nnote\n", ["fine", "text", "note"]),
        ("Answers for May\ntext\nfine\n", ["fine"]),
        ("Answers\n\ntext\nfine\n", ["fine"]),
        ('"Stray title\n"x\nid, text\n1, "a, b"\n', ["a, b"]),
        ('When,text\nDate,Why?\n"{""ImportId"":""a""}","{""ImportId"":""b""}"\n1,a\n', ["a"]),
    ],
)
def test_each_row_is_one_document(tmp_path, content, expected):
    assert texts(tmp_path, "a.csv", content) == expected


@pytest.mark.parametrize(
    "name, content, message",
    [
        ("a.json", '{"text": {"0": "a", "1": "b"}}', 'orient="records"'),
        ("a.jsonl", '{"text": ["a", "b"]}', "line 1: 'text' is not one text"),
        ("a.tsv", 'n\ttext\n1\t"so\n2\tb\n3\t5"\n', "line 2: a stray quote.*plain-tsv"),
    ],
)
def test_what_would_lose_rows_is_refused(tmp_path, name, content, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, name, content)


def test_nan_is_no_label(tmp_path):
    assert read(tmp_path, "a.jsonl", '{"text": "a", "label": NaN}')[0].label is None


def test_columns_are_joined_and_the_id_is_chosen(tmp_path):
    content, both = "ID,Head,Body,Key\nx,a,b,k1\nx,,c,k2\n", ["head", "body"]
    with pytest.warns(UserWarning, match="line 3: the id 'x' is repeated.*id_column="):
        assert texts(tmp_path, "a.csv", content, text_column=both) == ["a\nb", "c"]
    assert read(tmp_path, "a.csv", content, text_column=both, id_column="key")[1].id == "k2"


def test_workbooks(tmp_path, monkeypatch):
    book, path = openpyxl.Workbook(), tmp_path / "a.xlsx"
    for row in ["May"], [], ["id", "Text"], [7, "one"], [], [9, 2.5]:
        book.active.append(row)
    book.create_sheet("Empty")
    book.save(path)
    found = [document[:2] for document in documents.read_documents(path)]
    assert found == [("7", "one"), ("2", ""), ("9", "2.5")]
    book.create_sheet("June").append(["text"])
    book.save(path)
    assert not list(documents.read_documents(path, sheet="june"))
    with pytest.raises(ValueError, match="several sheets.*sheet="):
        list(documents.read_documents(path))
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("padding", bytes(30_000_000))
    with pytest.raises(ValueError, match="unpacks to 30 MB"):
        list(documents.read_documents(path))
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(ValueError, match=r"pip install .*\[files\]"):
        list(documents.read_documents(path))


@pytest.mark.parametrize(
    "name, content",
    [
        ("a.csv", "# Exported: May\n# Source: desk\ntext\na\nb\n"),
        ("a.csv", "sep=,\ntext\na\nb\n"),
        ("a.csv", "Answers for May\nBy the desk\n\ntext\na\nb\n"),
        ("a.jsonl", '```json\n{"text": "a"}\n{"text": "b"}\n```\n'),
    ],
)
def test_what_stands_above_the_documents_is_none(tmp_path, name, content):
    assert texts(tmp_path, name, content) == ["a", "b"]


def test_the_word_text_below_an_empty_line_is_no_header(tmp_path):
    assert texts(tmp_path, "a.csv", "note\nfine\n\nText\nbad\n") == ["fine", "Text", "bad"]
    with pytest.raises(ValueError, match="text_column="):
        read(tmp_path, "a.csv", "n,channel,body\n1,mail,a\n\n2,text,b\n3,mail,c\n")


def test_a_json_array_is_not_one_document(tmp_path):
    with pytest.raises(ValueError, match="not one valid JSON object"):
        read(tmp_path, "export", '[{"text": "a"}, {"text": "b"}]')


def test_a_damaged_sheet_is_refused(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["text"])
    book.save(tmp_path / "good.xlsx")
    good = zipfile.ZipFile(tmp_path / "good.xlsx")
    with good, zipfile.ZipFile(tmp_path / "bad.xlsx", "w") as bad:
        for name in good.namelist():
            bad.writestr(name, good.read(name).replace(b"</row>", b"</wrong>"))
    with pytest.raises(ValueError, match="cannot be read as a workbook"):
        list(documents.read_documents(tmp_path / "bad.xlsx"))


@pytest.mark.parametrize(
    "content, place", [("id,text\n1,one\n2,two, three\n", 3), (b"caf\xe9", "")]
)
def test_an_error_survives_a_trip_between_processes(tmp_path, content, place):
    with pytest.raises(ValueError) as caught:
        read(tmp_path, "a.csv", content)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.path, error.place, str(error)) == (tmp_path / "a.csv", place, str(caught.value))
