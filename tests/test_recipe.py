import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer

import gefl
from gefl import datasets, kernels, recipe, views, wordlists
from gefl.benchmarks import tasks
from gefl.classifier import TextClassifier
from gefl.constraints import Lexicon

seeds = st.integers(0, 2**32 - 1)


def documents(random, n=12, n_words=9):
    X = sparse.csr_array(random.poisson(0.7, (n, n_words)).astype(float))
    return X, views.WordView(X, [" "] * n_words, related=False).T


@given(seeds)
def test_tf_idf_is_scikit_learns(seed):
    X, T = documents(np.random.default_rng(seed))
    np.testing.assert_allclose(
        T.toarray(), TfidfTransformer(sublinear_tf=True).fit_transform(X).toarray()
    )


@given(seeds)
def test_naive_bayes_is_a_refit_without_the_document(seed):
    random = np.random.default_rng(seed)
    X, q = documents(random)[0], 0.1 + 0.7 * random.dirichlet(np.ones(3), 12)
    seen = views.WordView(X, list("abcdefghi"), related=False)
    T = seen.T.toarray()
    mass = (T.T @ q).sum(axis=0)
    for i, scores in enumerate(seen.naive_bayes(seen.T, q, 0.2)):
        counts = np.delete(T, i, axis=0).T @ np.delete(q, i, axis=0) + 0.2 * mass / mass.mean()
        np.testing.assert_allclose(scores, T[i] @ np.log(counts / counts.sum(axis=0)), atol=2e-3)


@given(seeds, st.sampled_from([2, 5, 20]))
def test_the_final_model_reaches_the_references_minimum(seed, n_classes):
    random = np.random.default_rng(seed)
    T = documents(random, 60, 30)[1]
    q = random.dirichlet(np.full(n_classes, 0.3), 60) * random.choice([1, 3], (60, 1))
    X, term = sparse.hstack([T, np.full((60, 1), recipe.BIAS)], "csr"), gefl.likelihood_term(q)
    least = gefl.train(X, term, n_classes, prior_variance=30, bias=False, tol=1e-8)[1].objective
    theta = recipe._regression(T, q, prior_variance=30)
    theta[-1] /= recipe.BIAS
    assert gefl.objective(theta, X, term, 30, bias=False)[0] == pytest.approx(least, rel=2e-3)


@given(seeds)
def test_dense_algebra_is_numpys(seed):
    rows = np.random.default_rng(seed).normal(size=(30, 5)) * [9, 7, 0.1, 0.1, 0.1]
    covariance = views.inner_products(rows.T, rows.T)
    np.testing.assert_allclose(covariance, rows.T @ rows)
    exact = np.linalg.inv(np.linalg.cholesky(covariance))
    np.testing.assert_allclose(views.whitening(covariance), exact, atol=1e-9)
    axes, leading = views.project(rows, 2, seed)[0], np.linalg.svd(rows)[2][:2]
    np.testing.assert_allclose(axes.T @ axes, leading.T @ leading, atol=1e-6)


def test_neighbours_are_the_nearest_by_cosine():
    points = views.unit_rows(np.random.default_rng(0).normal(size=(40, 6)))
    nearest = np.argsort(-points @ points.T)[:, 1:5]
    linked = np.eye(40)[nearest].sum(axis=1)
    np.testing.assert_array_equal(
        views.VectorView(points, 6, 0, None).links.toarray() > 0, linked + linked.T > 0
    )


def test_latent_has_the_cosines_of_a_truncated_svd():
    random = np.random.default_rng(0)
    T = random.random((40, 3)) ** 3 @ random.random((3, 30)) ** 3 + 0.01 * random.random((40, 30))
    left, values, _ = np.linalg.svd(T)
    exact = left[:, :3] * values[:3]
    exact, ours = (
        views.unit_rows(exact - exact.mean(axis=0)),
        views.latent(sparse.csr_array(T), 3, seed=0),
    )
    np.testing.assert_allclose(ours @ ours.T, exact @ exact.T, atol=1e-4)


@given(seeds)
def test_the_shift_gives_each_class_its_share(seed):
    random = np.random.default_rng(seed)
    scores, shares = (
        3 * random.normal(size=(2000, 3)) + [4, 0, -4],
        random.permutation([0.1, 0.3, 0.6]),
    )
    labels = (scores + recipe.size_biases(scores, shares)).argmax(axis=1)
    assert np.bincount(labels) / 2000 == pytest.approx(shares, abs=0.02)


def test_same_bits_at_any_thread_count(monkeypatch):
    random = np.random.default_rng(0)
    vocabulary = np.array(["".join(letters) for letters in random.choice(list("bcdfg"), (900, 7))])
    texts = [" ".join(random.choice(vocabulary[i % 20 * 20 :][:500], 60)) for i in range(4000)]
    words, results = {y: [vocabulary[20 * y]] for y in range(20)}, set()
    for threads in 1, 3:
        monkeypatch.setattr(kernels, "THREADS", threads)
        results.add(TextClassifier(words).fit(texts).predict_proba(texts).tobytes())
    assert len(results) == 1


def test_a_small_class_does_not_take_over_a_large_one(corpora):
    listed = wordlists.read_words(datasets.WORD_LISTS / "reuters-stand-in.txt")
    stories = [
        (text, topics[0])
        for text, (_, topics) in zip(*datasets.load("reuters", corpora), strict=True)
        if len(topics) == 1 and topics[0] in listed
    ]
    texts, labels = zip(*stories, strict=True)
    sizes = TextClassifier({name: listed[name][:1] for name in set(labels)}).fit(texts).sizes_
    assert sizes["grain"] < 3 * labels.count("grain") < sizes["earn"] / 10


@pytest.mark.parametrize(
    "word, forms, others",
    [
        ("charge", "charged charges charging overcharge", "chart uncharge"),
        ("선수", "선수들이 선수가", "선거"),
        ("книга", "книги книгу", "князь"),
        ("مدرسة", "المدرسة", "مدينة"),
        ("car", "cars", "card carpet"),
        ("worth", "worthwhile", "worthless"),
        ("worthless", "worthlessness", "worth"),
        ("sport", "sports motorsport", "transport"),
        ("sugar", "sugary", "sugarfree"),
        ("legal", "legally", "illegal antilegal"),
        ("would", "", "wouldnt"),
        ("thank", "thanks", "than"),
        ("readme", "readmes", "ready"),
    ],
)
def test_forms_are_found_among_the_collections_words(word, forms, others):
    context = ["bike", "bikes", "الكتاب", "كتاب"]
    words = [word, *forms.split(), *others.split(), *context]
    lexicon = Lexicon(words, sparse.csr_array(np.ones((1, len(words)))))
    assert {words[j] for j in lexicon.forms([word])[0]} == set(forms.split())


TICKETS = ["refunded twice today", "refunds pending today", "password lost", "password reset lost"]


def test_a_word_speaks_for_its_forms_unless_it_is_quoted():
    model = TextClassifier({"money": ["refund"], "login": ["password"]}).fit(TICKETS)
    assert model.matches_ == {"refund": 0, "password": 2}
    assert model.forms_["refund"] == ["refunded", "refunds"]
    assert model.predict([*TICKETS, "refunding"]).tolist() == ["money"] * 2 + ["login"] * 2 + [
        "money"
    ]
    with pytest.warns(UserWarning) as caught:
        TextClassifier({"money": ['"refund"'], "login": ["password"]}).fit(TICKETS)
    assert "'refund' matches no document" in str(caught[0].message)


def test_a_phrase_counts_through_its_words():
    model = TextClassifier({"a": ["pending refund"], "b": ["reset my password"]}).fit(TICKETS)
    assert model.predict(TICKETS).tolist() == list("aabb") and not any(model.matches_.values())


def test_stop_words_are_found_in_any_language(sports, words):
    model = TextClassifier(words).fit([f"und {text}" for text in sports[0]])
    assert model.known_words(["und", "zamboni"]).tolist() == [0, 1]


def test_the_order_of_the_rows_changes_nothing(sports, words):
    texts, words = sports[0], words | {"golf": ["putt", "tee green"]}
    forwards, backwards = (TextClassifier(words).fit(rows) for rows in (texts, texts[::-1]))
    np.testing.assert_array_equal(forwards.predict_proba(texts), backwards.predict_proba(texts))


@pytest.mark.parametrize("entry", ["birdie", "tee green"])
def test_copies_count_only_toward_how_common_a_phrase_is(sports, words, entry):
    texts, words = sports[0], words | {"golf": ["putt", entry]}
    copies = [next(text for text in texts if entry in text).upper() + "!"] * 500
    once, copied = (TextClassifier(words).fit(rows) for rows in (texts, texts + copies))
    change = abs(once.predict_proba(texts) - copied.predict_proba(texts)).max()
    assert 0 < change < 0.1 if " " in entry else change == 0
    assert once.predict(texts).tolist() == copied.predict(texts).tolist()


def test_a_shared_footer_is_no_evidence_but_a_form_letter_is(sports, words, tmp_path):
    footer = " -- Join our putt and birdie club, and get one free lesson with every new year's pass"
    texts = [text + footer if i % 4 == 0 else text for i, text in enumerate(sports[0])]
    TextClassifier(words).fit(texts).save(tmp_path / "m")
    model = TextClassifier.load(tmp_path / "m")
    assert model.score(texts, sports[1]) > 0.98 and model.predict([f"Dear Al{footer}"]) == ["golf"]


def test_a_catch_all_takes_little_when_nothing_is_off_topic(corpora):
    task = tasks.load("sib-eng", corpora)
    assert TextClassifier(task.words | {"other": []}).fit(task.texts).sizes_["other"] < 150


def test_templates_that_hold_the_users_words_are_kept():
    starts = [
        "I would like to ask for a refund of my order",
        "I am not able to log in to my account",
    ]
    texts = [f"{start}. From {c}a {c}b, {c}c" for start in starts for c in "bcdfghjklm"]
    assert TextClassifier({"a": ["refund"], "b": ["log in"]}).fit(texts).sizes_ == {
        "a": 10,
        "b": 10,
    }
