"""Parquet, gzip and workbooks, in and out."""

import bz2
import csv
import datetime
import gzip
import io
import json
import sys
import tarfile
import zipfile
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import rows
from hypothesis import given
from hypothesis import strategies as st

from gefl import files
from gefl.documents import read_documents

ODD = ["@puck =1", "-putt\r\nbunker", "a\rb\x07 inning", "_x000D_ puck _x005F_", "' puck 😀"]


def texts(path, **how):
    return [document.text for document in read_documents(path, **how)]


def write_odd(sports):
    with open("odd.csv", "w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([["text"], *([text] for text in [*ODD, "", *sports[0][:20]])])


# Parquet and gzip


def test_parquets_values_are_read_as_text(tmp_path):
    columns = {
        "ID": [7, 8],
        "Text": pa.array(["café".encode(), None]),
        "label": pa.array([["a", "b"], None]),
        "time": pa.array([1, None], pa.timestamp("ns")),
        "day": [datetime.date(2015, 2, 24), None],
        "kind": pa.array(["x", "y"]).dictionary_encode(),
        "share": [0.5, float("nan")],
    }
    pq.write_table(pa.table(columns), tmp_path / "a.PARQUET")
    first, second = read_documents(tmp_path / "a.PARQUET")
    assert first[:3] == ("7", "café", '["a", "b"]') and second[:3] == ("8", "", None)
    others = ["1970-01-01 00:00:00.000000001", "2015-02-24", "x", "0.5"]
    assert [value for _, value in first.columns[3:]] == others and second.columns[-1][1] == ""


def test_parquet_is_read_and_written_in_batches(tmp_path):
    path, numbers = str(tmp_path / "a.parquet"), range(50_000)
    files.write_table(path, [[["text", "p"]], ([f"t{i}", files.Number(i)] for i in numbers)])
    assert pq.ParquetFile(path).num_row_groups == 3
    assert pq.read_table(path)["p"].to_pylist() == list(numbers)
    before, found = pa.total_allocated_bytes(), read_documents(path)
    assert next(found).text == "t0" and pa.total_allocated_bytes() - before < 3e6
    assert [document.text for document in found] == [f"t{i}" for i in numbers[1:]]


def test_every_command_takes_parquet(command, sports):
    pd.read_csv("docs.csv").to_parquet("docs.parquet")
    command("train docs.parquet --words words.txt -o p.npz")
    command("predict p.npz docs.parquet --probabilities -o out.parquet")
    expected = pd.read_csv(io.StringIO(command("predict m.npz docs.csv --probabilities").out))
    assert pd.read_parquet("out.parquet").astype({"id": int}).equals(expected)
    command("sample p.npz docs.parquet -n 60 -o drawn.parquet")
    drawn = pd.read_parquet("drawn.parquet")
    drawn.assign(label=drawn["text"].map(dict(zip(*sports, strict=True)))).to_parquet("c.parquet")
    command("shares p.npz docs.parquet --checked c.parquet -o shares.parquet")
    assert pd.read_parquet("shares.parquet")["share"].sum() == pytest.approx(1, abs=1e-3)
    assert "may have labels" in command("predict p.npz docs.parquet -o c.parquet", 1).err


def test_bad_parquet_is_named(command, monkeypatch):
    pq.write_table(pa.table({"text": [["a"]], "n": [1]}), "nested.parquet")
    assert "'text' is not one text" in command("predict m.npz nested.parquet", 1).err
    Path("cut.parquet").write_bytes(Path("nested.parquet").read_bytes()[:-20])
    assert (
        "cut.parquet: it cannot be read as Parquet" in command("predict m.npz cut.parquet", 1).err
    )
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    assert '".[files]"' in command("predict m.npz nested.parquet", 1).err
    assert '".[files]"' in command("predict m.npz docs.csv -o out.parquet", 1).err


@pytest.mark.parametrize(
    "name, content",
    [
        ("a.txt.gz", "é\nb\n"),
        ("a.CSV.GZ", "body\r\né\r\nb\r\n"),
        ("a.jsonl.gz", '{"text": "é"}\n{"text": "b"}\n'),
        ("export", "id;text\n1;é\n2;b\n"),
    ],
)
def test_gzip_changes_nothing(tmp_path, name, content):
    packed = gzip.compress(content.encode("utf-8-sig"))
    (tmp_path / name).write_bytes(packed)
    assert texts(tmp_path / name) == ["é", "b"]
    for damaged in packed[:-9], packed[:-8] + bytes(8), packed[:10] + b"\xff" * 20:
        (tmp_path / name).write_bytes(damaged)
        with pytest.raises(ValueError, match="cut short or damaged"):
            texts(tmp_path / name)


def test_other_archives_and_ris_are_refused(tmp_path):
    with tarfile.open(tmp_path / "a.tar.gz", "w:gz") as archive:
        archive.addfile(tarfile.TarInfo("documents.txt"))
    (tmp_path / "a.bz2").write_bytes(bz2.compress(b"puck"))
    for name in "a.tar.gz", "a.bz2":
        with pytest.raises(ValueError, match="unpack it"):
            texts(tmp_path / name)
    for name in "a.txt", "a.csv":
        (tmp_path / name).write_text("Provider: a library\r\n\r\nTY  - JOUR\r\nER  - \r\n")
        with pytest.raises(ValueError, match="RIS"):
            texts(tmp_path / name)
    (tmp_path / "posts.txt").write_text("TY - LOL\nso kind\n")
    assert len(texts(tmp_path / "posts.txt")) == 2


def test_a_name_never_gets_another_formats_content(command):
    for name in "a.xlsx.gz", "a.parquet.gz":
        assert "name a .csv" in command(f"predict m.npz docs.csv -o {name}", 1).err
    command("sample m.npz docs.csv -n 5 -o a.json")
    assert len(texts("a.json")) == 5
    Path("w.txt.gz").write_bytes(gzip.compress(Path("words.txt").read_bytes()))
    assert "cannot add to this format" in command("label docs.csv --words w.txt.gz", 1).err


def test_minus_one_in_a_column_of_floats_is_no_label(command, sports):
    labels = [0, 1, None, *[-1] * 297]
    pd.DataFrame({"text": sports[0], "label": labels}).to_parquet("a.parquet")
    Path("w.txt").write_text("0: puck\n1: inning\n")
    assert " 2 of them" in command("train a.parquet --words w.txt --use-labels -o n.npz").err
    report = command("train a.parquet --words w.txt --use-labels --sample 50 -o n.npz").err
    assert " 2 of them" in report and "fill the sample" not in report
    assert "-1" not in command("evaluate n.npz a.parquet").out


def test_an_unknown_format_is_refused(tmp_path):
    with pytest.raises(ValueError, match="no format 'line'.*'lines'"):
        texts(tmp_path, format="line")


def test_surveymonkeys_second_header_is_no_answer_and_names_the_unnamed(tmp_path):
    content = "Why?,Collector ID,\nResponse,,Other (please specify)\nPrice,1,late\n"
    (tmp_path / "a.csv").write_text(content)
    assert texts(tmp_path / "a.csv", text_column="why?") == ["Price"]
    (tmp_path / "a.csv").write_text("note,text\n,Response\n")
    assert texts(tmp_path / "a.csv") == ["Response"]


# Texts, untouched


@pytest.mark.parametrize(
    "output", ["a.parquet", "a.jsonl", "a.jsonl.gz", "a.csv --verbatim", "a.xlsx --verbatim"]
)
def test_texts_can_be_written_untouched(command, sports, output):
    write_odd(sports)
    command(f"predict m.npz odd.csv --keep-columns -o {output}")
    assert texts(output.split()[0]) == texts("odd.csv") == [*ODD, "", *sports[0][:20]]


def test_the_guard_is_the_default_and_a_terminal_keeps_it(command, sports, monkeypatch):
    write_odd(sports)
    line = "predict m.npz odd.csv --keep-columns"
    assert rows(command(line).out)[0]["text"] == "'@puck =1"
    assert rows(command(f"{line} --verbatim").out)[0]["text"] == "@puck =1"
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert "\x07" not in command(f"{line} --verbatim").out


def test_figures_are_numbers_even_after_blank_texts(command):
    Path("blank.csv").write_text('text\n""\nputt\n')
    command("predict m.npz blank.csv -o a.jsonl")
    blank, putt = map(json.loads, Path("a.jsonl").read_text().splitlines())
    assert blank == {"id": "1", "label": "", "confidence": None} and putt["confidence"] > 0.5
    command("predict m.npz blank.csv -o a.parquet")
    assert pq.read_table("a.parquet").to_pylist() == [blank, putt]


# Workbooks


def rewritten(path, change):
    """Changes the parts of a workbook, to what another program would write."""
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    change(parts)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)


def test_cells_are_read_as_they_are_shown(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "a.xlsx"
    for row in ["id", "text", "label"], [123, "a_x000D_\nb_x000b__xD83D__xDE00_", "#N/A"]:
        book.active.append(row)
    book.active["A2"].number_format = "00000"
    book.save(path)
    assert [row[:3] for row in read_documents(path)] == [("00123", "a\r\nb\v😀", None)]


@pytest.mark.parametrize(
    "layout, shown",
    [("00000;@", "00123"), ("[$-409]00000_ ", "00123"), ('"T"000\\-000', "T000-123")]
    + [(other, "123") for other in ("General", "0", "00", "0.00", "#,##0", "0%")],
)
def test_an_id_is_padded_as_its_format_pads_it(tmp_path, layout, shown):
    book = openpyxl.Workbook()
    for row in ["text"], [123]:
        book.active.append(row)
    book.active["A2"].number_format = layout
    book.save(tmp_path / "a.xlsx")
    assert texts(tmp_path / "a.xlsx") == [shown]


def test_a_formula_is_its_saved_value_and_one_with_none_is_named(tmp_path):
    def save_two(parts):
        sheet = parts[name := "xl/worksheets/sheet1.xml"].replace("<v />", "<v></v>")
        sheet = sheet.replace('"B2"><f>A2</f><v>', '"B2" t="str"><f>A2</f><v>putt')
        parts[name] = sheet.replace('"B3"><f>', '"B3" t="str"><f>')

    book, path = openpyxl.Workbook(), tmp_path / "a.xlsx"
    for row in ["n", "text"], [1, "=A2"], [2, '=""'], [3, "puck"], [4, "=A5"]:
        book.active.append(row)
    book.save(path)
    rewritten(path, save_two)
    with pytest.warns(UserWarning, match="no saved value, as in B5"):
        assert texts(path) == ["putt", "", "puck", ""]


def test_a_texts_own_codes_outlast_excels_shared_strings(tmp_path):
    def share(parts):
        kind = "application/vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"
        listed = f'<Override PartName="/xl/sharedStrings.xml" ContentType="{kind}"/></Types>'
        parts["[Content_Types].xml"] = parts["[Content_Types].xml"].replace("</Types>", listed)
        space = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
        own = "<si><t>a_x005F_x000D_b_x000D_</t></si>"
        parts["xl/sharedStrings.xml"] = f'<sst xmlns="{space}">{own}</sst>'
        sheet = "xl/worksheets/sheet1.xml"
        parts[sheet] = parts[sheet].replace('t="n"><v>0', 't="s"><v>0')

    files.write_table(path := str(tmp_path / "a.xlsx"), [[["text"], [files.Number(0)]]])
    rewritten(path, share)
    assert texts(path) == ["a_x000D_b\r"]


@given(st.lists(st.sampled_from(["_x000D", "_x005F", "_", "x", "\r", "\0", "a"]), max_size=8))
def test_any_text_outlasts_a_workbook(tmp_path_factory, parts):
    path, text = str(tmp_path_factory.mktemp("book") / "a.xlsx"), f"<{''.join(parts)}>"
    files.write_table(path, [[["text"], [text]]], verbatim=True)
    assert texts(path) == [text]


@pytest.mark.filterwarnings("ignore")
def test_no_checked_row_is_lost_and_no_error_is_a_class(command, sports):
    write_odd(sports)
    command("sample m.npz odd.csv -o drawn.xlsx")
    book = openpyxl.load_workbook("drawn.xlsx")
    for i, row in enumerate(book.active.iter_rows(min_row=2)):
        row[2].value = "golf" if i % 2 else "Hockey"
    book.save("drawn.xlsx")
    assert "from 25 that were checked" in command("shares m.npz odd.csv --checked drawn.xlsx").err
    Path("errors.csv").write_text("text,label\nputt,golf\npuck,#N/A\nice,#REF!\nbat,#NAME?\n")
    assert "1 of them" in command("train errors.csv --words words.txt --use-labels -o e.npz").err
