"""The checked file as people leave it, several checkers, and files that -o must not replace."""

import csv
import json
import os
import shutil
from itertools import permutations
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from conftest import fill, rows
from hypothesis import given
from hypothesis import strategies as st

from gefl import answers, checking, files
from gefl.classifier import TextClassifier


def write(path, table, **options):
    with open(path, "w", newline="", **options) as file:
        csv.writer(file).writerows(table)


def workbook(path, **sheets):
    book = openpyxl.Workbook(write_only=True)
    for name, table in sheets.items():
        sheet = book.create_sheet(name)
        for row in table:
            sheet.append(row)
    book.save(path)


@pytest.fixture
def table(command, sports):
    """Forty filled rows of (id, text, label), which are also in clean.csv."""
    found = [[str(i + 1), sports[0][i], sports[1][i]] for i in checking.sample(sports[0], 40)]
    write("clean.csv", [["id", "text", "label"], *found])
    return found


SHARES = "shares m.npz docs.csv --checked"


# Which text a row is


@given(st.text(max_size=30))
def test_a_text_is_recognised_after_it_is_written(text):
    written = files.guarded(files.cell_text(text)) + " "
    assert answers.text_keys([text]) == answers.text_keys([written])


def test_a_label_reaches_only_its_own_text(sports, words):
    start = "puck ice " * 5000
    alike = {"not able": "notable", "we're": "were", f"{start} putt": f"{start} bunt"}
    texts = [*sports[0], *alike, *alike.values()]
    model = TextClassifier(words).fit(texts, checked=[(text, "golf") for text in alike])
    assert model.model_.score(texts[300:]).checked.tolist() == [True] * 3 + [False] * 3


def test_a_text_that_a_workbook_cut_is_still_its_document(command, sports):
    texts = [*sports[0][:30], "puck  ice\r\n" * 5000, "puck  ice\r\n" * 2000 + "rink " * 9000]
    write("docs.csv", [["text"], *([text] for text in texts)])
    command("sample m.npz docs.csv -o check.xlsx")
    book = openpyxl.load_workbook("check.xlsx")
    for id, _, label in list(book.active.iter_rows(max_col=3))[1:]:
        label.value = [*sports[1][:30], "golf", None][int(id.value) - 1]
    book.save("check.xlsx")
    assert (
        "warning"
        not in command("train docs.csv --words words.txt --checked check.xlsx -o n.npz").err
    )
    assert [row["label"] for row in rows(command("predict n.npz docs.csv").out)[30:]] == [
        "golf",
        "Hockey",
    ]
    assert "from 31 that" in command("shares n.npz docs.csv --checked check.xlsx").err
    assert "left to draw" in command("sample n.npz docs.csv --exclude check.xlsx", 1).err


# Labels


def test_every_typo_is_named_with_its_row_in_the_sheet(command, table):
    table[0][1] = table[0][1].replace(" ", "\n", 2)
    table[3][2], table[9][2] = "gofl", "basseball"
    write("a.csv", [["A title"], [], ["id", "text", "label"], *table])
    workbook("b.xlsx", one=[["id", "text", "label"], [*table[20][:2], "hocky"]])
    for line in SHARES, "train docs.csv --words words.txt -o n.npz --checked":
        err = command(f"{line} a.csv --checked b.xlsx", 1).err
        assert "'gofl' is no class, but near 'golf' (a.csv, row 7)" in err
        assert "(a.csv, row 13)" in err and "'Hockey' (b.xlsx, row 2)" in err
    assert "'gofl' may be a typo of 'golf'" in command("evaluate m.npz a.csv").err


def test_other_spellings_of_a_class_and_of_no_label(tmp_path):
    labels = ["sci tech", "Sci-Tech.", "NA", "c#", "C", "basketball", "class 3"]
    write(tmp_path / "a.csv", [["text", "label"], *(["x", label] for label in labels)])
    classes = ["sci_tech", "C#", "C", "baseball", "class 2"]
    found = [label for _, label in checking.read_checked(tmp_path / "a.csv", classes)]
    assert found == ["sci_tech", "sci_tech", None, "C#", "C", "basketball", "class 3"]
    assert checking.read_checked(tmp_path / "a.csv", ["EU", "NA"])[2] == ("x", "NA")


def test_a_class_that_the_checker_found_gets_a_row_and_a_place(command, table):
    found = [[id, text, "curling" if "ice" in text.split() else y] for id, text, y in table]
    write("a.csv", [["id", "text", "label"], *found])
    out, err = command(f"{SHARES} a.csv")
    curling = rows(out)[-1]
    assert "['curling']" in err and (curling["class"], curling["recall"]) == ("curling", "0.0000")
    assert float(curling["low"]) > 0 == float(curling["predicted"])
    command("report m.npz docs.csv --checked a.csv -o r.html")
    assert "curling" in Path("r.html").read_text()
    assert "['curling']" in command("train docs.csv --words words.txt --checked a.csv -o n.npz").err
    n_checked = sum(y == "curling" for *_, y in found)
    assert TextClassifier.load("n.npz").sizes_["curling"] > n_checked


@pytest.mark.parametrize("label", ['["golf", "Hockey"]', "golf#hockey", "golf; Hockey"])
def test_several_labels_are_never_one_class(command, label):
    write("a.csv", [["text", "label"], ["putt puck", label], ["bunt", '["baseball"]'], ["x", "[]"]])
    classes = ["Hockey", "baseball", "golf"]
    found = checking.read_checked("a.csv", classes, multi_label=True)
    assert [own for _, own in found] == [["Hockey", "golf"], ["baseball"], []]
    assert "a.csv, row 2: " in command(f"{SHARES} a.csv", 1).err
    assert "--multi-label" in command("train a.csv --words words.txt --use-labels -o n.npz", 1).err


def test_a_rejected_label_is_not_the_class(command, table):
    verdicts = {"golf": "accept", "Hockey": "reject", "baseball": "ignore"}
    lines = (json.dumps({"text": t, "label": "golf", "answer": verdicts[y]}) for _, t, y in table)
    Path("a.jsonl").write_text("\n".join(lines))
    with pytest.warns(UserWarning, match="reject"):
        found = checking.read_checked("a.jsonl", ["golf", "Hockey"])
    assert [y for _, y in found] == [None if y == "baseball" else y for *_, y in table]
    for line in f"{SHARES} a.jsonl", "evaluate m.npz a.jsonl":
        assert "reject" in command(line).err


def test_notes_a_tally_and_other_sheets_change_nothing(command, table):
    clean, scores = command(f"{SHARES} clean.csv"), command("evaluate m.npz clean.csv")
    noted = [["id", "text", "label"], *([*row, "unsure"] for row in table[:5]), *table[5:]]
    tally = [["label", "count"], ["golf", 3], ["Hockey", 9], *[[]] * 38]
    beside = [[*row, "", *more] for row, more in zip([noted[0], *table], tally, strict=True)]
    write("noted.csv", noted), write("beside.csv", beside)
    workbook("sheets.xlsx", sums=tally, texts=[["text"], ["putt"]], check=beside)
    for name in "noted.csv", "beside.csv", "sheets.xlsx":
        assert command(f"{SHARES} {name}") == clean and command(f"evaluate m.npz {name}") == scores
    write("below.csv", [noted[0], *table, [], ["", "golf", 3], ["", "Total", 40]])
    assert command("evaluate m.npz below.csv").out == scores.out
    assert "2 rows are blank" in command(f"{SHARES} below.csv").err
    workbook("two.xlsx", old=noted[:9], new=noted)
    write("named.csv", [["id", "text", "catégorie"], *table], encoding="cp1252")
    assert "--checked-sheet" in command(f"{SHARES} two.xlsx", 1).err
    assert command(f"{SHARES} two.xlsx --checked-sheet new") == clean
    named = f"{SHARES} named.csv --checked-encoding cp1252"
    assert "--checked-label-column" in command(named, 1).err
    assert command(f"{named} --checked-label-column Catégorie") == clean


# Several checkers


@given(st.lists(st.lists(st.integers(0, 3), min_size=2, max_size=4), min_size=1, max_size=12))
def test_alpha_counts_pairs(units):
    pooled = [answer for unit in units for answer in unit]
    within = sum(a != b for a, b in permutations(pooled, 2)) / (len(pooled) - 1)
    seen = sum((a != b) / (len(unit) - 1) for unit in units for a, b in permutations(unit, 2))
    assert answers.alpha(units) == pytest.approx(
        1 - seen / within if within else np.nan, nan_ok=True
    )


def test_checkers_in_files_columns_or_rows_give_one_result_in_any_order(command, table):
    header = ["id", "text", "label"]
    second = [[id, text, "golf" if i < 9 else y] for i, (id, text, y) in enumerate(table)][:30]
    write("b.csv", [header, *second[::-1]])
    write("rows.csv", [header, *second, *table])
    others = [y for *_, y in second] + [""] * 10
    both = [[*row, y or "NA", "golf"] for row, y in zip(table, others, strict=True)]
    write("columns.csv", [[*header, "Label 2", "label_old"], *both])
    write("names.csv", [["id", "text", "A", "B"], *both])
    named = "names.csv --checked-label-column a --checked-label-column b"
    forms = (
        "clean.csv --checked b.csv",
        "b.csv --checked clean.csv",
        "rows.csv",
        "columns.csv",
        named,
    )
    outs, errs = zip(*(command(f"{SHARES} {form}") for form in forms), strict=True)
    disputed = [i for i in range(9) if table[i][2] != "golf"]
    alpha = answers.alpha([[a[2], b[2]] for a, b in zip(table, second, strict=False)])
    assert len(set(outs)) == 1 and all(f"alpha is {alpha:.3f}. By class: Hockey" in e for e in errs)
    assert all(f"clean.csv, row {i + 2})" in errs[0] for i in disputed)
    assert errs[0].count("b.csv, row") == len(disputed) and "from 40 that" in errs[0]
    assert (
        "'label_old' is not read" in errs[3]
        and "each row counts" in command("evaluate m.npz rows.csv").err
    )
    assert len(rows(command("sample m.npz docs.csv --exclude rows.csv").out)) == 260
    n_golf = sum(y == "golf" for *_, y in table)
    assert float(rows(outs[0])[2]["checked"]) == n_golf + len(disputed) / 2
    models = set()
    for form in forms:
        assert (
            "40 of them"
            not in command(f"train docs.csv --words words.txt -o n.npz --checked {form}").err
        )
        models.add(TextClassifier.load("n.npz").model_.weights.theta.tobytes())
    assert len(models) == 1


def test_the_majority_decides_and_ids_tell_copies_apart(tmp_path):
    write(
        tmp_path / "a.csv", [["id", "text", "label"], *zip("11123", "xxxxx", "aabbb", strict=True)]
    )
    with pytest.warns(UserWarning, match="disagree on 1 of 1"):
        checks = answers.settled(checking.read_checked(tmp_path / "a.csv", "ab"), "ab", False)
    assert checks.truth.tolist() == [[1, 0], [0, 1], [0, 1]]


def test_pairs_without_ids_do_not_depend_on_their_order(sports, words):
    model, first = TextClassifier(words).fit(sports[0]), list(zip(*sports, strict=True))[:15]
    checked = first + [(text, "golf") for text, _ in first]
    with pytest.warns(UserWarning, match="disagree|repeated"):
        one, other = (checking.shares(model, sports[0], own) for own in (checked, checked[::-1]))
    assert one == other and one.classes["golf"].checked == 10


# No output replaces a person's work

WRITERS = "train docs.csv --words words.txt", "predict m.npz docs.csv", "sample m.npz docs.csv"


def test_no_command_replaces_labels_or_a_read_only_file(command, table):
    write("topic.csv", [["id", "text", "topic"], *table])
    write("note.csv", [["id", "text", "label"], ["1", "putt", "", "golf"]])
    write("ids.txt", [["id", "mine"], ["1", "golf"]])
    workbook("book.xlsx", one=[["id", "text", "label"]], two=[["Comment", "code"], ["putt", "a"]])
    Path("a.jsonl").write_text('{"text": "putt", "cats": ["golf"]}\n')
    shutil.copy("words.txt", "list.txt")
    names = "clean.csv", "topic.csv", "note.csv", "ids.txt", "book.xlsx", "a.jsonl", "list.txt"
    before = [Path(name).read_bytes() for name in names]
    Path("locked").touch(0o444)
    for line in *WRITERS, "report m.npz docs.csv":
        assert all(command(f"{line} -o {name}", 1).err for name in names)
        assert "read-only" in command(f"{line} -o locked", 1).err
    assert before == [Path(name).read_bytes() for name in names]


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx", "out"])
@pytest.mark.parametrize("more", ["", "--probabilities --explain", "--keep-columns"])
def test_our_own_unedited_output_is_replaced(command, name, more):
    for line in f"predict m.npz docs.csv {more}", "sample m.npz docs.csv --doubtful --suggest":
        for _ in range(2):
            command(f"{line} -o {name}")
    assert os.path.getsize(name)


def test_corrected_predictions_are_a_persons_work(command, sports):
    command("predict m.npz docs.csv -o out.csv")
    corrected = Path("out.csv").read_text().replace("golf", "GOLF", 1)
    Path("out.csv").write_text(corrected)
    Path("saved.csv").write_text(corrected)
    command("predict m.npz docs.csv -o out.xlsx")
    openpyxl.load_workbook("out.xlsx").save("saved.xlsx")
    command("sample m.npz docs.csv --suggest -o suggested.csv")
    Path("suggested.csv").write_bytes(Path("suggested.csv").read_bytes().replace(b"golf", b"GOLF"))
    for name in "out.csv", "saved.csv", "saved.xlsx", "suggested.csv":
        assert "would be lost" in command(f"predict m.npz docs.csv -o {name}", 1).err
    command("sample m.npz docs.csv -o check.csv")
    fill(sports, "check.csv", "check.csv", lambda _: "")
    command("predict m.npz docs.csv -o check.csv")
