import csv
import random
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import rows
from scipy import optimize, sparse
from sklearn.metrics import f1_score
from sklearn.preprocessing import MultiLabelBinarizer

from gefl import checking, recipe
from gefl.benchmarks import tasks
from gefl.classifier import TextClassifier


@pytest.fixture
def mixed(sports):
    """Simulated texts about two sports, one, or none; and their lists of classes."""
    chance, pairs = random.Random(0), list(zip(*sports, strict=True))
    drawn = [chance.sample(pairs, chance.choice([0, 1, 2])) for _ in range(400)]
    texts = [
        " ".join(text for text, _ in own) + f" the weather {'x' * i}" for i, own in enumerate(drawn)
    ]
    return texts, [sorted({name for _, name in own}) for own in drawn]


def test_the_loss_has_the_gradient_of_finite_differences():
    random = np.random.default_rng(0)
    term = recipe._yes_or_no(random.random((4, 3)), random.random((4, 1)), 0.3)
    parts = (lambda x, k=k: np.ravel(term(x.reshape(4, 3))[k]).squeeze() for k in (0, 1))
    assert optimize.check_grad(*parts, random.normal(size=12)) < 1e-6


@pytest.mark.filterwarnings("ignore:.*matches no document")
def test_the_rule_is_beaten_on_real_requests(corpora):
    task = tasks.load("nlupp-banking", corpora)
    model = TextClassifier(task.words, multi_label=True).fit(task.texts)
    truth = MultiLabelBinarizer().fit_transform(task.labels)
    guesses = model.predict(task.texts), model.keyword_vote(task.texts)
    ours, rule = (f1_score(truth, guess, average="macro") for guess in guesses)
    assert ours > rule + 0.05


def test_shapes_are_scikit_learns(mixed, words, tmp_path):
    texts, truth = mixed[0], MultiLabelBinarizer().fit_transform(mixed[1])
    TextClassifier(words, multi_label=True).fit(texts).save(tmp_path / "m")
    model = TextClassifier.load(tmp_path / "m")
    predicted, p = model.predict(texts), model.predict_proba(texts)
    np.testing.assert_array_equal(predicted, p > 0.5)
    assert (predicted <= truth).all() and predicted.mean() > 0.2 and not model.predict([""]).any()
    assert model.score(texts, truth) == (predicted == truth).all(axis=1).mean()
    reordered = pd.DataFrame(truth, columns=model.classes_).iloc[:, ::-1]
    for labels in truth, truth.tolist(), sparse.csr_array(truth), reordered, mixed[1]:
        assert model.fit(texts, labels=labels).score(texts, truth) == 1


def test_each_labels_explanation_sums_to_its_log_odds(mixed, words):
    def encoder(texts):
        return [[text.count(letter) + 0.1 for letter in "abcgikpu"] for text in texts]

    model = TextClassifier(words, multi_label=True, encoder=encoder).fit(mixed[0])
    whys = [why for own in model.explain(mixed[0]) for why in own]
    sums = [why.baseline + sum(part for _, part in why.words) for why in whys]
    scores = model.decision_function(mixed[0])
    np.testing.assert_allclose(sums, scores[scores > 0])


def test_a_census_gives_the_true_shares(mixed, words):
    model = TextClassifier(words, multi_label=True).fit(mixed[0])
    for name, share in checking.shares(
        model, mixed[0], [*zip(*mixed, strict=True)]
    ).classes.items():
        assert share[:3] == pytest.approx([np.mean([name in own for own in mixed[1]])] * 3)


def test_every_command_takes_several_labels(command, mixed):
    cells = [", ".join(own).upper() or "None" for own in mixed[1]]
    for name, count in ("mixed.csv", 400), ("check.csv", 60):
        with open(name, "w", newline="") as file:
            csv.writer(file).writerows(
                [("text", "label"), *[*zip(mixed[0], cells, strict=True)][:count]]
            )
    train = "train mixed.csv --words words.txt --multi-label -o n.npz"
    assert "Trained on 400 documents" in command(train).err
    found = rows(command("predict n.npz mixed.csv --explain").out)
    assert {"", "golf", "Hockey; golf"} <= {row["label"] for row in found}
    assert all(row["words"].startswith(row["label"].split(";")[0]) for row in found)
    assert re.search(r"macro average +400 ", command("evaluate n.npz mixed.csv").out)
    assert "none" in {
        row["suggested"] for row in rows(command("sample n.npz mixed.csv --suggest").out)
    }
    for row in rows(command("shares n.npz mixed.csv --checked check.csv").out):
        truth = np.mean([row["class"] in own for own in mixed[1]])
        assert float(row["low"]) < truth < float(row["high"])
    command("report n.npz mixed.csv --checked check.csv -o r.html")
    assert "<mark>puck</mark>" in Path("r.html").read_text()
    command(f"{train} --checked check.csv")
    labels = [row["label"] for row in rows(command("predict n.npz mixed.csv").out)]
    assert labels[:60] == ["; ".join(own) for own in mixed[1][:60]]
    assert "leave out --catch-all" in command(f"{train} --catch-all other", 1).err


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(3))
def test_the_order_of_rows_changes_nothing(sports, words, seed):
    texts = sports[0] + sports[0][:40]  # copies, whose labels differ
    labels = [["Hockey"], ["Hockey", "golf"], [], ["golf"]] * 10 + [None] * 260
    labels += [["Hockey", "baseball"], ["Hockey"], ["Hockey"], ["golf"]] * 10
    checked = [(text, [name]) for text, name in zip(*sports, strict=True)][100:160]
    order = np.random.default_rng(seed).permutation(len(texts))
    one = TextClassifier(words, multi_label=True).fit(texts, labels=labels, checked=checked)
    other = TextClassifier(words, multi_label=True)
    other.fit([texts[i] for i in order], labels=[labels[i] for i in order], checked=checked[::-1])
    assert one.predict_proba(texts) == pytest.approx(other.predict_proba(texts), abs=1e-9)
    assert one.model_.learnt.classes.tolist() == other.model_.learnt.classes.tolist()


def test_lists_name_classes_even_if_those_are_0_and_1():
    def learnt(labels):
        model = TextClassifier({0: ["puck"], 1: ["putt"]}, multi_label=True)
        return sorted(model.fit(["puck ice", "putt tee"], labels=labels).model_.learnt.classes)

    assert learnt([[0, 1], [0, 1]]) == [0, 0, 1, 1]
    assert learnt(np.array([[0, 1], [0, 1]])) == [1, 1]
    assert learnt([[0, 1], [1, 1]]) == [0, 1, 1]  # no list names a class twice
