"""Collections as they come: a catch-all's size, copies, one rare class, and checks that teach."""

import csv
import random
import re
from pathlib import Path

import numpy as np
import pytest
from conftest import fill, rows
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, sparse, special
from sklearn.linear_model import Ridge
from sklearn.metrics import precision_recall_curve

from gefl import checking, classifier, kernels, recipe, views
from gefl.benchmarks import tasks
from gefl.classifier import TextClassifier

seeds = st.integers(0, 2**32 - 1)


def write(path, header, *columns):
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows([header, *zip(*columns, strict=True)])


# A catch-all


@pytest.mark.parametrize("share", [0.2, 0.6, 1])
def test_the_mixture_estimate_finds_the_share_that_is_on_topic(share):
    chance = np.random.default_rng(0)
    unmatched = chance.random(40_000) < 0.7
    is_off_topic = unmatched & (chance.random(40_000) > share)
    fit = chance.normal(size=40_000) - 6 * is_off_topic
    assert recipe.mixture_share(fit, unmatched.astype(float)) == pytest.approx(share, abs=0.03)


@given(seeds, st.integers(1, 50))
def test_a_catch_all_takes_its_quota_of_the_unmatched_and_no_others(seed, quota):
    chance = np.random.default_rng(seed)
    scores, hit = chance.normal(size=(100, 4)), np.arange(100) % 3 == 0
    filled = recipe.CatchAll(1, hit.astype(float), 3, hit.mean(), quota).filled(scores)
    leads = filled[:, 1] - filled[:, [0, 2, 3]].max(axis=1)
    assert (leads[~hit] > -1e-9).sum() == quota
    np.testing.assert_array_equal(filled[hit], scores[hit])


@pytest.mark.filterwarnings("ignore:.*matches no document", "ignore:class .* has no word")
@pytest.mark.parametrize("name, most", [("sib-eng", 0.1), ("cfpb-complaints", 0.05)])
def test_a_catch_all_takes_little_when_names_alone_cover_every_text(corpora, name, most):
    task = tasks.load(name, corpora)
    model = TextClassifier({name: [name] for name in task.words} | {"other": []})
    assert model.fit(task.texts).sizes_["other"] < most * len(task.texts)


def test_the_rule_gives_a_text_with_no_word_to_the_catch_all(sports, words):
    model = TextClassifier(words | {"golf": []}).fit(sports[0])
    assert model.keyword_vote(["puck", *["ice"] * 9]).tolist() == ["Hockey", *["golf"] * 9]


# Copies, and a class that drifts


def test_near_copies_are_those_that_share_most_terms_and_their_classes():
    chance = np.random.default_rng(0)
    occurs = chance.random((200, 3000)) < 0.007
    occurs[:, :20] = False
    copies = occurs[[0] * 20] | np.eye(20, 3000, dtype=bool)  # each has a link of its own
    X, votes = sparse.csr_array(np.vstack([occurs, copies]), dtype=float), np.zeros((220, 2))
    votes[-1, 0] = 1
    hashes = classifier._scrambled(np.arange(3000, dtype=np.uint64))
    found = np.flatnonzero(classifier._near_copies(X, hashes, votes, 2 / 3))
    assert found.tolist() == list(range(200, 219))


def test_retweets_teach_about_as_much_as_one(sports, words):
    joke = "why did the puck cross the fairway bunker tee green wedge bogey caddie clubhouse"
    retweets = [f"RT @fan{letter * 3}{i}: {joke}" for i in range(5) for letter in "bcdfghjklm"]
    once, often = (TextClassifier(words).fit(sports[0] + more) for more in (retweets[:1], retweets))
    assert abs(once.predict_proba(sports[0]) - often.predict_proba(sports[0])).max() < 0.1


def test_a_class_that_loses_its_words_documents_gets_a_warning(sports, words):
    texts, truth = sports
    with pytest.warns(UserWarning, match="class 'Hockey' has lost its own words' documents"):
        swapped = [{"Hockey": "golf", "golf": "Hockey"}.get(name, name) for name in truth]
        with pytest.warns(UserWarning, match="class 'golf' has lost"):
            TextClassifier(words).fit(texts, labels=swapped)


# Corrections


@given(seeds)
def test_ridge_is_scikit_learns_without_each_row(seed):
    chance = np.random.default_rng(seed)
    X, dense = sparse.csr_array(chance.poisson(0.5, (12, 9)) * 1.0), chance.normal(size=(12, 2))
    known, values = chance.permutation(12)[:7], chance.normal(size=(7, 3))
    both = np.hstack([X.toarray(), dense])
    for i, predicted in enumerate(views.ridge(X, dense, known, values)):
        peer = Ridge(fit_intercept=False).fit(both[known[known != i]], values[known != i])
        np.testing.assert_allclose(predicted, peer.predict(both[[i]])[0], atol=1e-8)


@given(seeds)
def test_the_sources_weights_are_the_likeliest(seed):
    chance = np.random.default_rng(seed)
    sources, known = chance.normal(size=(3, 30, 4)), np.arange(20)
    truth = np.eye(4)[chance.integers(4, size=20)]

    def scores(x):
        return np.tensordot(x[:3], sources, 1) + x[3:]

    def loss(x):
        z = [*(x[:3] - recipe.USUAL) / recipe.SPREAD, *x[3:] / recipe.BIAS_SPREAD]
        return np.dot(z, z) / 2 - (truth * special.log_softmax(scores(x)[known], axis=1)).sum()

    best = scores(optimize.minimize(loss, np.zeros(7)).x)
    np.testing.assert_allclose(recipe.stacked(sources, known, truth), best, atol=0.08)


@pytest.fixture
def misled(sports):
    """Simulated texts in which a hockey text that has `zamboni` is truly golf."""
    texts, labels = sports
    return texts, ["golf" if "zamboni" in t else y for t, y in zip(texts, labels, strict=True)]


def test_checks_teach_where_the_words_are_regularly_wrong(misled, words):
    texts, truth = map(np.array, misled)
    model = TextClassifier(words)
    before = model.fit(texts).score(texts[100:], truth[100:])
    model.fit(texts, checked=zip(texts[:100], truth[:100], strict=True))
    assert before < 0.9 and model.score(texts[100:], truth[100:]) > 0.97


def test_labels_of_one_class_do_not_enlarge_it(sports, words):
    labels = [name if name == "golf" else None for name in sports[1]]
    assert TextClassifier(words).fit(sports[0], labels=labels).score(*sports) == 1


def test_checks_give_the_same_bits_at_any_thread_count(misled, words, monkeypatch):
    texts, results = misled[0], set()
    monkeypatch.setattr(kernels, "SHARE", 100)  # so that such small work is shared out
    for threads in 1, 3:
        monkeypatch.setattr(kernels, "THREADS", threads)
        model = TextClassifier(words | {"other": []})
        model.fit(texts, checked=zip(texts[:100], misled[1], strict=False))
        results.add(model.predict_proba(texts).tobytes())
    assert len(results) == 1


# Doubtful rows


def test_doubtful_texts_are_unsure_distinct_and_new(sports, words):
    unsure = [f"puck ice putt tee {word}" for word in ["game", "team", "fans", "won"]]
    texts = [*sports[0], *unsure * 5, ""]
    model = TextClassifier(words).fit(texts, checked=[checking.Chosen(unsure[0], "golf")])
    assert {texts[i] for i in checking.doubtful(model, texts, 10)} > set(unsure[1:])
    everything = [texts[i] for i in checking.doubtful(model, texts, 999, exclude=[0])]
    assert sorted(everything) == sorted(set(texts) - {"", unsure[0], texts[0]})


def test_chosen_rows_teach_but_those_of_one_class_set_no_sizes(misled, words):
    texts, truth = map(np.array, misled)
    rows = [checking.Chosen(*pair) for pair in zip(texts[:100], truth[:100], strict=True)]
    model = TextClassifier(words).fit(texts, checked=[row for row in rows if row.label == "golf"])
    is_golf = model.predict(texts[100:]) == "golf"
    assert (truth[100:][is_golf] == "golf").all() and model.sizes_["golf"] < 150
    p = model.predict_proba([t for t in texts[100:] if "zamboni" in t])[:, 2]
    assert p.mean() > 0.15


def test_chosen_rows_train_but_enter_no_figure(command, sports):
    command("sample m.npz docs.csv -n 60 -o a.csv")
    sampled = fill(sports, "a.csv", "random.csv")
    command("sample m.npz docs.csv -n 20 --doubtful --exclude random.csv -o b.csv")
    drawn = rows(Path("b.csv").read_text("utf-8-sig"))
    assert list(drawn[0]) == ["id", "text", "label", "chosen"]
    assert all(sports[0][int(row["id"]) - 1] == row["text"] for row in drawn)
    assert not {row["id"] for row in drawn} & {row["id"] for row in sampled}
    texts = [row["text"] for row in drawn]
    write("chosen.csv", ["suggested", "text", "label"], ["As doubtful "] * 20, texts, ["golf"] * 20)

    alone = command("shares m.npz docs.csv --checked random.csv")
    both = command("shares m.npz docs.csv --checked random.csv --checked chosen.csv")
    assert alone.out == both.out and "20 checked rows are left out" in both.err
    for line in "shares m.npz docs.csv --checked chosen.csv", "evaluate m.npz chosen.csv":
        assert "without --doubtful" in command(line, 1).err
    command("report m.npz docs.csv --checked chosen.csv --checked random.csv -o r.html")
    assert "from 60 that were checked" in Path("r.html").read_text()

    command("train docs.csv --words words.txt --checked chosen.csv -o n.npz")
    assert {row["label"] for row in rows(command("predict n.npz chosen.csv").out)} == {"golf"}


# One rare class


@pytest.fixture
def rare(command, sports):
    """Simulated texts, of which one in eleven is golf, and a list that names golf alone."""
    chance = random.Random(0)
    pairs = [p for i, p in enumerate(zip(*sports, strict=True)) if p[1] != "golf" or i < 60]
    labels = ["golf" if y == "golf" or chance.random() < 0.03 else "none" for _, y in pairs]
    write("rare.csv", ["text", "label"], [text for text, _ in pairs], labels)
    Path("golf.txt").write_text("golf: putt, birdie\n")
    return [text for text, _ in pairs], np.array(labels) == "golf"


def test_one_class_is_enough_with_several_labels(command, rare):
    assert "not 1" in command("train rare.csv --words golf.txt -o n.npz", 1).err
    report = command("train rare.csv --words golf.txt --multi-label -o n.npz").err
    assert "new words: caddie" in report
    assert {row["label"] for row in rows(command("predict n.npz rare.csv --explain").out)} == {
        "",
        "golf",
    }
    assert len(rows(command("sample n.npz rare.csv --doubtful -n 9 --suggest").out)) == 9
    share = rows(command("shares n.npz rare.csv --checked rare.csv").out)[0]["share"]
    assert float(share) == pytest.approx(rare[1].mean(), abs=1e-4)
    command("report n.npz rare.csv --checked rare.csv -o r.html")
    command("train rare.csv --words golf.txt --multi-label --checked rare.csv -o n.npz")


def test_marking_only_the_hits_gets_a_warning(command, rare):
    write("hits.csv", ["text", "label"], rare[0], np.where(rare[1], "golf", ""))
    err = command("train rare.csv --words golf.txt --multi-label --checked hits.csv -o n.npz").err
    assert "teach nothing; for no class, write none" in err


def test_checks_do_not_lose_a_rare_class(corpora):
    task = tasks.load("airline-tweets", corpora)
    name = "lost luggage"
    model, truth = TextClassifier({name: task.words[name]}, multi_label=True), task.labels == name
    checked = [(text, [name] * int(y)) for text, y in zip(task.texts[:300], truth, strict=False)]
    found = model.fit(task.texts, checked=checked).predict(task.texts[300:])[:, 0]
    assert found[truth[300:]].mean() > 0.7


@pytest.mark.parametrize("mode", ["--multi-label", "--catch-all none"])
@pytest.mark.parametrize("recall", [0.5, 0.9, 1])
def test_the_threshold_reaches_the_recall_and_predict_applies_it(command, rare, mode, recall):
    command(f"train rare.csv --words golf.txt {mode} -o n.npz")
    out = command(f"evaluate n.npz rare.csv --recall GOLF={recall}").out
    threshold, found, flagged = re.search(r"golf +(\S+) +(\d+) of \d+ +(\d+)", out).groups()
    predicted = rows(command(f"predict n.npz rare.csv --threshold golf={threshold}").out)
    is_flagged, (texts, truth) = np.array([row["label"] == "golf" for row in predicted]), rare
    assert (is_flagged.sum(), (is_flagged & truth).sum()) == (int(flagged), int(found))
    both = command(f"predict n.npz rare.csv --threshold golf={threshold} --min-confidence 0.999")
    assert sum(row["label"] == "golf" for row in rows(both.out)) == int(flagged)
    p = TextClassifier.load("n.npz").predict_proba(texts)[:, 0]
    _, recalls, thresholds = precision_recall_curve(truth, p)
    assert float(threshold) == pytest.approx(thresholds[recalls[:-1] >= recall].max(), 1e-3)
    assert "no class 'glof'" in command("predict n.npz rare.csv --threshold glof=0.2", 1).err
