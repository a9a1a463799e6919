import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer

from gefl import datasets, kernels, recipe, wordlists
from gefl.classifier import TextClassifier

seeds = st.integers(0, 2**32 - 1)


def documents(random, n=12, n_words=9):
    X = sparse.csr_array(random.poisson(0.7, (n, n_words)).astype(float))
    return X, recipe.tf_idf(X, recipe.inverse_document_frequency(X))


@given(seeds)
def test_tf_idf_is_scikit_learns(seed):
    X, T = documents(np.random.default_rng(seed))
    np.testing.assert_allclose(
        T.toarray(), TfidfTransformer(sublinear_tf=True).fit_transform(X).toarray()
    )


@given(seeds)
def test_naive_bayes_is_a_refit_without_the_document(seed):
    random = np.random.default_rng(seed)
    T, q = documents(random)[1], 0.1 + 0.7 * random.dirichlet(np.ones(3), 12)
    dense = T.toarray()
    mass = (dense.T @ q).sum(axis=0)
    for i, scores in enumerate(recipe._naive_bayes(T, q)):
        counts = np.delete(dense, i, axis=0).T @ np.delete(q, i, axis=0) + 0.2 * mass / mass.mean()
        np.testing.assert_allclose(
            scores, dense[i] @ np.log(counts / counts.sum(axis=0)), atol=1e-6
        )


def test_latent_has_the_cosines_of_a_truncated_svd():
    random = np.random.default_rng(0)
    T = random.random((40, 3)) ** 3 @ random.random((3, 30)) ** 3 + 0.01 * random.random((40, 30))
    left, values, _ = np.linalg.svd(T)
    exact = left[:, :3] * values[:3]
    exact, ours = (
        recipe.unit_rows(exact - exact.mean(axis=0)),
        recipe.latent(sparse.csr_array(T), 3, seed=0),
    )
    np.testing.assert_allclose(ours @ ours.T, exact @ exact.T, atol=1e-4)


@given(seeds)
def test_the_shift_gives_each_class_its_share(seed):
    random = np.random.default_rng(seed)
    scores, shares = (
        3 * random.normal(size=(2000, 3)) + [4, 0, -4],
        random.permutation([0.1, 0.3, 0.6]),
    )
    labels = (scores + recipe._shift(scores, shares)).argmax(axis=1)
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
