"""Chains, against enumeration."""

import itertools
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from gefl.sequences import CRF, LogisticRegression, token_features


def enumerated(family, scores):
    """Every labelling of the whole pool, its table of counts, its score and its probability."""
    N, L = len(family.tokens), len(family.labels)
    labellings = list(itertools.product(range(L), repeat=N))
    tables = np.zeros((len(labellings), *scores.shape))
    for table, y in zip(tables, labellings, strict=True):
        for t in range(N):
            table[t, y[t]] = 1
            if isinstance(family, CRF) and t not in family.starts:
                table[t, L] = y[t] != y[t - 1]
                table[N + y[t - 1], y[t]] += 1
    totals = (tables * scores).sum(axis=(1, 2))
    return labellings, tables, totals, special.softmax(totals)


@given(
    st.integers(0, 1000),
    st.sampled_from([CRF, LogisticRegression]),
    st.lists(st.integers(0, 2), max_size=2),
)
def test_inference_matches_enumeration(seed, kind, lengths):
    family = kind([["w"] * length for length in [*lengths, 2]], "abc")
    scores, direction = 2 * np.random.default_rng(seed).normal(
        size=(2, family.X.shape[0], family.width)
    )
    labellings, tables, totals, p = enumerated(family, scores)
    ones = np.ones(len(lengths) + 1)
    log_z, marginals = family.infer(scores, ones)
    assert log_z == pytest.approx(special.logsumexp(totals))
    np.testing.assert_allclose(marginals, np.tensordot(p, tables, 1), atol=1e-10)
    along = (tables * direction).sum(axis=(1, 2))
    np.testing.assert_allclose(
        family.covariance(scores, direction),
        np.tensordot(p * (along - p @ along), tables, 1),
        atol=1e-9,
    )
    assert tuple(best := family.best(scores)[0]) == labellings[totals.argmax()]
    np.testing.assert_array_equal(family.counts(best, ones), tables[totals.argmax()])


def test_n_best_and_samples_match_enumeration():
    family, random = CRF([["w"] * 3], "abc"), np.random.default_rng(0)
    scores = random.normal(size=(6, 4))
    labellings, _, totals, p = enumerated(family, scores)
    assert list(map(tuple, family.best(scores, 6))) == [
        labellings[i] for i in np.argsort(-totals)[:6]
    ]
    drawn = Counter(tuple(family.sample(scores, random)) for _ in range(4000))
    np.testing.assert_allclose([drawn[y] / 4000 for y in labellings], p, atol=0.025)


def test_ten_thousand_tokens_match_a_recursion_in_logarithms():
    family = CRF([["w"] * 10_000], "abc", lambda tokens, t: [])
    scores = 30 * np.random.default_rng(0).normal(size=(10_003, 4))
    alpha = scores[0, :3]
    for row in scores[1:10_000]:
        alpha = (
            np.logaddexp.reduce(alpha[:, None] + scores[10_000:, :3] + row[3] * (1 - np.eye(3)))
            + row[:3]
        )
    log_z, marginals = family.infer(scores, np.ones(1))
    assert log_z == pytest.approx(special.logsumexp(alpha))
    np.testing.assert_allclose(marginals[:10_000, :3].sum(axis=1), 1)


def test_token_features_and_bad_examples():
    assert {"word=mccallum", "shape=AaAa", "suffix=um", "word+1=1993"} <= set(
        token_features(["McCallum", "1993"], 0)
    )
    with pytest.raises(ValueError, match="list of tokens"):
        CRF(["not split"], "ab")
