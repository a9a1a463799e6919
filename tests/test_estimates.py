"""Shares and their intervals, cross-validation, and samples that are not ones."""

import pickle
import random
import warnings
from pathlib import Path

import numpy as np
import pytest
from conftest import TOPICS, fill, rows
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from gefl import checking, estimates, report
from gefl.classifier import TextClassifier, train
from gefl.recipe import Settings

SIZES = {"Hockey": 0.6, "baseball": 0.28, "golf": 0.12}


@pytest.fixture(scope="module")
def noisy():
    """Simulated texts of unequal classes, in which many words are of another class."""
    chance, everything = random.Random(7), " ".join(TOPICS.values()).split()
    labels = chance.choices(list(SIZES), SIZES.values(), k=1500)
    pools = (TOPICS[name].split() * 2 + everything for name in labels)
    texts = [" ".join(chance.choices(pool, k=5)) + f" n{i}" for i, pool in enumerate(pools)]
    words = {name: own.split()[:2] for name, own in TOPICS.items()}
    return np.array(texts), np.array(labels), TextClassifier(words).fit(texts)


def pairs(texts, labels, places):
    return list(zip(texts[places], labels[places], strict=True))


def test_the_estimate_is_a_least_squares_line_read_at_the_collections_mean():
    chance = np.random.default_rng(0)
    x = chance.random(4000)
    truth = 1.0 * (chance.random(4000) < 0.1 + 0.7 * x)
    line = stats.linregress(x[:500] - x.mean(), truth[:500])
    found = estimates.regression(truth[:500, None], x[:500, None] - x.mean(), 4000, False)
    margin = 1.96 * line.intercept_stderr * (1 - 500 / 4000) ** 0.5
    np.testing.assert_allclose(
        found[:, 0], line.intercept + np.array([0, -margin, margin]), atol=1e-3
    )


def test_wilsons_interval_is_scipys():
    exact = stats.binomtest(7, 40).proportion_ci(method="wilson")
    np.testing.assert_allclose(estimates.wilson(7, 40), [7 / 40, *exact], atol=1e-4)


def test_with_no_model_every_share_is_covered_nine_times_in_ten():
    """By enumeration. Wilson's own interval falls to .84 where a sixth of a row is expected."""
    hits = np.arange(101)
    _, low, high = estimates.regression(
        1.0 * (np.arange(100)[:, None] < hits), np.zeros((100, 101)), 10**9, False
    )
    shares = np.geomspace(1e-4, 0.5, 500)[:, None]
    coverage = (stats.binom.pmf(hits, 100, shares) * ((low <= shares) & (shares <= high))).sum(1)
    assert coverage.min() > 0.92 and coverage[-100:].mean() < 0.96


def test_a_large_class_that_is_scattered_over_the_others_is_covered():
    chance = np.random.default_rng(0)
    guessed = chance.integers(21, size=5000)
    truth = np.eye(21)[np.where(chance.random(5000) < 0.7, 0, guessed)]
    x = np.eye(21)[guessed] - np.eye(21)[guessed].mean(axis=0)
    draws = (chance.choice(5000, 100, replace=False) for _ in range(1000))
    share, low, high = np.stack(
        [estimates.regression(truth[i], x[i], 5000, True) for i in draws], 1
    )
    assert ((low <= truth.mean(0)) & (truth.mean(0) <= high)).mean(axis=0).min() > 0.91
    assert share.mean(axis=0) == pytest.approx(truth.mean(axis=0), abs=0.02)


@given(st.integers(0, 999), st.integers(1, 40), st.integers(0, 60))
def test_bounds_are_in_order_and_allow_for_what_is_certain(seed, n, n_unchecked):
    chance = np.random.default_rng(seed)
    truth, p = np.eye(3)[chance.integers(3, size=n)], chance.dirichlet([0.3] * 3, n + n_unchecked)
    share, low, high = estimates.regression(truth, p[:n] - p.mean(axis=0), len(p), True)
    least, most = truth.sum(axis=0) / len(p), (truth.sum(axis=0) + n_unchecked) / len(p)
    assert (np.diff([least, low, share, high, most], axis=0) >= -1e-9).all()
    assert share.sum() == pytest.approx(1, abs=0.02)


def test_precision_and_recall_have_counts_and_intervals(noisy):
    texts, labels, model = noisy
    drawn = checking.sample(texts, 200)
    golf = pickle.loads(pickle.dumps(checking.shares(model, texts, pairs(texts, labels, drawn))))
    golf = golf.classes["golf"]
    is_golf, is_flagged = labels[drawn] == "golf", model.predict(texts[drawn]) == "golf"
    *_, precision, recall = golf
    assert len(golf) == 6 and golf.checked == is_golf.sum()
    for among, found in [
        (is_flagged, [precision, golf.precision_low, golf.precision_high]),
        (is_golf, [recall, golf.recall_low, golf.recall_high]),
    ]:
        exact = stats.binomtest((is_golf & is_flagged).sum(), among.sum())
        assert found == pytest.approx([exact.statistic, *exact.proportion_ci(method="wilson")])


def test_a_sample_of_the_advised_size_gives_the_width(noisy, command):
    texts, labels, model = noisy
    size = checking.sample_size(model, 0.1, len(texts))
    found = checking.shares(model, texts, pairs(texts, labels, checking.sample(texts, size)))
    assert 0.07 < max(share.high - share.low for share in found.classes.values()) <= 0.1
    out, err = command("sample m.npz docs.csv --width 20%")
    assert f"about {len(rows(out))} checks" in err and 60 < len(rows(out)) < 90


def test_a_second_sample_is_not_the_first_ones_neighbours(command):
    texts = ["x"] * 20_000
    first = checking.sample(texts, 200)
    second = checking.sample(texts, 200, exclude=first)
    ranks = np.array(second) - np.searchsorted(sorted(first), second)  # among those that are left
    assert not {*first} & {*second} and np.isin(ranks, first).sum() < 10
    command("sample m.npz docs.csv -n 30 -o a.csv")
    first = np.sort([int(row["id"]) for row in rows(Path("a.csv").read_text("utf-8-sig"))])
    second = [
        int(row["id"]) for row in rows(command("sample m.npz docs.csv -n 30 --exclude a.csv").out)
    ]
    assert np.isin(second - np.searchsorted(first, second), first).sum() < 12


# One sample both trains and scores


@pytest.mark.parametrize("options", [{}, {"paper": True}, {"multi_label": True}])
def test_learning_leaves_the_shares_and_is_scored_without_each_row(noisy, options, tmp_path):
    texts, labels, model = noisy
    checked = pairs(texts, labels, checking.sample(texts, 150))
    before = TextClassifier(model.words, **options).fit(texts)
    TextClassifier(model.words, **options).fit(texts, checked=checked).save(tmp_path / "m")
    after = TextClassifier.load(tmp_path / "m")
    first, then = (checking.shares(one, texts, checked) for one in (before, after))
    assert [own[:3] for own in first.classes.values()] == [own[:3] for own in then.classes.values()]
    assert (then.checked, then.learnt, then.cross_validated) == (0, 150, 150)
    is_right = (after.model_.score(texts).chosen() == (labels[:, None] == after.classes_)).all(1)
    assert (
        then.accuracy[1]
        < np.delete(is_right, checking.sample(texts, 150)).mean()
        < then.accuracy[2]
    )


def test_a_folds_scores_are_those_of_a_fit_without_its_labels(noisy):
    texts, labels, model = noisy
    checked = pairs(texts, labels, checking.sample(texts, 18))
    settings = Settings(stop=0)  # which would see the labels

    def fit(rows):
        return train(TextClassifier(model.words, folds=60), texts, checked=rows, settings=settings)

    whole, text = fit(checked), [checked[0][0]]
    held, is_held = whole.learnt.held_out(whole.score(text), text)
    assert is_held.all() and whole.score(text).confidence() == pytest.approx(1)
    np.testing.assert_allclose(
        held.probabilities(), fit(checked[1:]).score(text).probabilities(), atol=0.02
    )


@pytest.mark.filterwarnings("ignore:class 'golf' has lost")
@pytest.mark.parametrize("first_kind", [tuple, checking.Chosen._make])
def test_repeated_texts_do_not_bias_the_accuracy(noisy, first_kind):
    texts = np.append(noisy[0][:600], ["no comment"] * 900)
    labels = np.append(noisy[1][:600], ["golf"] * 900)
    first = checking.sample(texts, 300)
    model = TextClassifier(noisy[2].words)
    model.fit(texts, checked=map(first_kind, pairs(texts, labels, first)))
    accuracy = np.delete(model.predict(texts) == labels, first).mean()
    for drawn in first, checking.sample(texts, 600, exclude=first):
        if drawn is not first or first_kind is tuple:
            found = checking.shares(model, texts, pairs(texts, labels, drawn))
            assert found.accuracy[0] == pytest.approx(accuracy, abs=0.03)


def test_a_row_that_is_given_twice_is_still_held_out(noisy):
    texts, labels, model = noisy
    checked = pairs(texts, labels, checking.sample(texts, 100))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        twice = TextClassifier(model.words).fit(texts, checked=checked * 2)
    assert checking.shares(twice, texts, checked).accuracy[0] < 0.85


def test_checks_alone_can_train_and_their_labels_may_be_booleans(noisy):
    texts, labels, _ = noisy
    checked = pairs(texts, labels == "Hockey", checking.sample(texts, 200))
    with pytest.warns(UserWarning, match="matches|lands in one class"):
        model = TextClassifier({0: ["zzzz"], 1: ["yyyy"]}).fit(texts, checked=checked)
    found = checking.shares(model, texts, checked)
    assert list(found.classes) == [0, 1] and 0.6 < found.accuracy[0] < 0.9


def test_a_timid_model_may_be_always_right(sports, words):
    model = TextClassifier(words, paper=True).fit(sports[0])
    assert not checking.shares(model, sports[0], zip(*sports, strict=True)).suspicion


def test_the_commands_say_that_they_cross_validate(command, sports):
    command("sample m.npz docs.csv -n 60 -o check.csv")
    fill(sports, "check.csv", "filled.csv")
    assert (
        "warning"
        not in command("train docs.csv --words words.txt -o n.npz --checked filled.csv").err
    )
    out, err = command("shares n.npz docs.csv --checked filled.csv")
    assert "cross-validation" in err and sum(int(row["checked"]) for row in rows(out)) == 60
    assert list(rows(out)[0])[-6:] == [
        "recall",
        "checked",
        "precision_low",
        "precision_high",
        "recall_low",
        "recall_high",
    ]  # noqa: SIM905
    out, err = command("evaluate n.npz filled.csv")
    assert "cross-validation" in err and "accuracy 1.000" in out
    assert "has learnt from 60 of these" in command("sample n.npz docs.csv -n 60").err
    assert "warning" not in command("sample n.npz docs.csv -n 60 --exclude filled.csv").err


# A sample that is not one


def picked(kind, texts, labels, model):
    """The documents in their file's order, and 150 rows of them."""
    drawn, places = checking.sample(texts, 150), np.arange(len(texts))
    if kind == "own predictions":
        return texts, pairs(texts, model.predict(texts), drawn)
    if kind == "no better than chance":
        return texts, list(zip(texts[drawn], sorted(labels[drawn]), strict=True))
    if kind == "less sure":
        is_usual = model.predict(texts)[:, None] == model.classes_
        by_doubt = np.argsort(model.predict_proba(texts).max(axis=1))
        drawn = np.concatenate([by_doubt[own[by_doubt]][: own.sum() // 10] for own in is_usual.T])
    elif kind == "one class":
        drawn = places[labels == "baseball"][::2][:150]
    elif kind == "same number":
        drawn = np.concatenate([places[labels == name][:50] for name in SIZES])
    elif kind == "one end":
        order = np.argsort(texts)
        return texts[order], pairs(texts, labels, order[:150])
    return texts, pairs(texts, labels, drawn)


@pytest.mark.parametrize(
    "kind",
    [
        "own predictions",
        "no better than chance",
        "less sure",
        "one class",
        "same number",
        "one end",
    ],
)
def test_each_command_warns_of_a_sample_that_is_not_one(kind, noisy, command):
    texts, checked = picked(kind, *noisy)
    Path("docs.csv").write_text("text\n" + "\n".join(texts))
    Path("check.csv").write_text("text,label\n" + "\n".join(map(",".join, checked)))
    assert kind in command("train docs.csv --words words.txt --checked check.csv -o n.npz").err
    noisy[2].save("m.npz")
    for model in "m.npz", "n.npz":
        assert kind in command(f"shares {model} docs.csv --checked check.csv").err
        assert kind in command(f"report {model} docs.csv --checked check.csv -o r.html").err
        assert kind in Path("r.html").read_text()
        if kind != "one end":  # it has no documents, whose order would show that
            assert kind in command(f"evaluate {model} check.csv").err


@pytest.mark.parametrize("kind", ["one class", "same number"])
def test_such_rows_do_not_set_the_class_sizes(noisy, kind):
    texts, checked = picked(kind, *noisy)
    with pytest.warns(UserWarning, match="set no class sizes"):
        model = TextClassifier(noisy[2].words).fit(texts, checked=checked)
    assert model.sizes_ == pytest.approx(noisy[2].sizes_, abs=50)


def test_honest_samples_pass(noisy):
    texts, labels, model = noisy
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for seed in range(200):
            drawn = checking.sample(texts, (25, 100, 300)[seed % 3], seed)
            checking.shares(model, texts, pairs(texts, labels, drawn))
    assert len(caught) <= 2
    assert 'caution">' not in report.page(model, texts, pairs(texts, labels, np.arange(150)))
