"""What users have stored. Each fixture was saved, and its answers recorded, by a past release."""

import json
from pathlib import Path

import numpy as np
import pytest

from gefl.classifier import TextClassifier
from gefl.tagger import Tagger

FIXTURES = Path(__file__).parent / "fixtures"
KINDS = ["plain", "paper", "footers", "checked", "several", "encoder"]


def recorded(name):
    return json.loads((FIXTURES / f"{name}.json").read_text())


def letter_counts(texts):
    """The encoder of the fixture that has one."""
    return [[text.count(letter) + 0.1 for letter in "abcgikpu"] for text in texts]


def load(path, kind):
    return TextClassifier.load(path, encoder=letter_counts if kind == "encoder" else None)


def test_a_version_1_model_predicts_as_it_did():
    model, stored = TextClassifier.load(FIXTURES / "model-v1.npz"), recorded("model-v1")
    assert model.predict_proba(list(stored)) == pytest.approx(np.array(list(stored.values())))


@pytest.mark.parametrize("kind", KINDS)
def test_a_version_2_model_predicts_as_it_did(kind, tmp_path):
    texts, stored = recorded("model-v2")["texts"], recorded("model-v2")["models"][kind]
    first = load(FIXTURES / f"model-v2-{kind}.npz", kind)
    first.save(tmp_path / "again")
    for model in first, load(tmp_path / "again", kind):
        np.testing.assert_allclose(model.predict_proba(texts), stored["p"], atol=1e-8)
        assert model.known_words(texts).tolist() == stored["known"]
        assert model.keyword_vote(texts).tolist() == stored["votes"]
        assert model.words == stored["words"]
        assert (model.sizes_, model.matches_) == (stored["sizes"], stored["matches"])


def test_a_version_2_tagger_finds_the_spans_that_it_did(tmp_path):
    stored, first = recorded("tagger-v2"), Tagger.load(FIXTURES / "tagger-v2.npz")
    first.save(tmp_path / "again")
    for tagger in first, Tagger.load(tmp_path / "again"):
        found = [list(map(list, spans)) for spans in tagger.predict(list(stored["spans"]))]
        assert found == list(stored["spans"].values())
        assert (tagger.words, tagger.matches_) == (stored["words"], stored["matches"])
        with pytest.warns(UserWarning, match="learnt from 1 of these"):
            tagger.evaluate([stored["learnt"]], [[]])
