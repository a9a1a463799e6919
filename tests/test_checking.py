import re
from pathlib import Path

import numpy as np
import pytest
from conftest import fill, rows

from gefl import checking, report
from gefl.classifier import TextClassifier


def test_every_document_is_as_likely_to_be_drawn():
    drawn = [i for seed in range(1000) for i in checking.sample(["a", "", "b", "c", "d"], 2, seed)]
    np.testing.assert_allclose(np.bincount(drawn), [500, 0, 500, 500, 500], atol=50)


def test_from_a_sample_to_shares(command, sports):
    command("sample m.npz docs.csv -n 60 --seed 3 -o check.csv")
    drawn = fill(sports, "check.csv", "filled.csv", str.upper)
    assert list(drawn[0]) == ["id", "text", "label"] and not any(row["label"] for row in drawn)
    more = rows(command("sample m.npz docs.csv -n 999 --exclude filled.csv --suggest").out)
    assert len({row["id"] for row in drawn + more}) == 300 and more[0]["suggested"]
    out, err = command("shares m.npz docs.csv --checked filled.csv")
    assert all(float(row["low"]) < 1 / 3 < float(row["high"]) for row in rows(out))
    assert "accuracy 1.000" in err and "warning" not in err
    assert "would be lost" in command("sample m.npz docs.csv -o filled.csv", 1).err
    Path("filled.csv").write_text("text,label\ncafé,golf\n", "cp1252")
    assert "would be lost" in command("sample m.npz docs.csv -o filled.csv", 1).err


def test_slips_in_the_filled_file(command, sports):
    command("sample m.npz docs.csv -n 60 -o check.csv")
    assert "no labels yet" in command("shares m.npz docs.csv --checked check.csv", 1).err
    fill(sports, "check.csv", "typo.csv", lambda name: name.replace("golf", "gofl"))
    assert "'gofl' is no class" in command("shares m.npz docs.csv --checked typo.csv", 1).err
    fill(sports, "check.csv", "gaps.csv", lambda name: name.replace("golf", ""))
    assert "no longer random" in command("shares m.npz docs.csv --checked gaps.csv").err


def test_a_checked_label_always_stands_and_without_folds_is_no_evidence(command, sports):
    command("sample m.npz docs.csv -n 5 -o check.csv")
    drawn = fill(sports, "check.csv", "filled.csv", lambda name: "golf")
    command("train docs.csv --words words.txt -o n.npz --checked filled.csv --folds 0")
    labels = {row["id"]: row["label"] for row in rows(command("predict n.npz docs.csv").out)}
    assert {labels[row["id"]] for row in drawn} == {"golf"}
    out, err = command("shares n.npz docs.csv --checked filled.csv")
    assert "no evidence" in err and "Estimated accuracy" not in err and not rows(out)[0]["recall"]
    assert "new sample" in command("evaluate n.npz filled.csv", 1).err


def test_the_checker_overrules_labels_that_the_model_learnt(sports, words):
    texts, truth = sports
    model = TextClassifier(words).fit(texts, labels=["golf"] * 30 + [None] * 270)
    golf = checking.shares(model, texts, zip(texts, truth, strict=True)).classes["golf"]
    assert golf[:3] == pytest.approx([1 / 3] * 3)


def test_checked_labels_tell_the_class_sizes():
    random = np.random.default_rng(0)
    texts = [" ".join(random.choice(["puck", "putt", *"uvwxyz"], 5)) for _ in range(600)]
    for rare, word, other in ("a", "puck", "putt"), ("b", "putt", "puck"):
        is_rare = [word in text and other not in text for text in texts]
        labels = np.where(is_rare, rare, "ab".replace(rare, ""))
        model = TextClassifier({"a": ["puck"], "b": ["putt"]})
        model.fit(texts, checked=zip(texts[:100], labels, strict=False))
        assert model.sizes_[rare] == pytest.approx(sum(is_rare), abs=40)


def test_doubtful_labels_are_left_empty_and_own_output_is_no_truth(command):
    Path("new.txt").write_text("puck goalie ice rink\ngame\n")
    found = rows(command("predict m.npz new.txt --min-confidence 0.6").out)
    assert [row["label"] for row in found] == ["Hockey", ""]
    assert re.search(r"0\.5 +1\.000 +1\.000", command("evaluate m.npz docs.csv").out)
    command("predict m.npz docs.csv --keep-columns -o out.csv")
    assert "own output" in command("train out.csv --words words.txt -o n.npz --use-labels").err


def test_the_report_keeps_text_as_text(command, sports, words):
    texts = [f"<script>{text}</script>" for text in sports[0]]
    model = TextClassifier(words | {"<img src=x>": ["wedge"]}).fit(texts)
    page = report.page(model, texts, title="</title>")
    assert not re.search("<script|<img|https?:", page) and page.count("</title>") == 1
    assert "<mark>puck</mark>" in page and "Nobody has checked" in page
    command("report m.npz docs.csv --checked docs.csv -o r.html")
    assert Path("r.html").read_text().count("<line") == 3
