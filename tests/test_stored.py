"""What users have stored. Each fixture was saved, and its answers recorded, by a past release."""

import io
import json
import pickle
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from gefl import checking, report
from gefl.classifier import TextClassifier
from gefl.spans import Pool
from gefl.tagger import Tagger

FIXTURES = Path(__file__).parent / "fixtures"
KINDS = ["plain", "paper", "footers", "checked", "several", "encoder"]
TAGGERS = ["tagger-v2", "tagger-v2-names"]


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
        votes = np.array(stored["votes"], object)
        if "other" in model.words:  # a text with no word was given a class at random
            votes[model.model_.score(texts).present.sum(axis=1) == 0] = "other"
        assert model.keyword_vote(texts).tolist() == votes.tolist()
        assert model.words == stored["words"]
        assert (model.sizes_, model.matches_) == (stored["sizes"], stored["matches"])


def test_a_model_of_one_class_that_reads_no_markup_predicts_as_it_did():
    model, stored = TextClassifier.load(FIXTURES / "model-v2-lone.npz"), recorded("model-v2-lone")
    np.testing.assert_allclose(model.predict_proba(list(stored)), [*stored.values()], atol=1e-8)


def test_a_cross_validated_model_gives_the_shares_and_scores_that_it_did():
    model, stored = (
        TextClassifier.load(FIXTURES / "model-v2-sample.npz"),
        recorded("model-v2-sample"),
    )
    np.testing.assert_allclose(model.predict_proba(stored["texts"]), stored["p"], atol=1e-8)
    found = checking.shares(model, stored["texts"], stored["checked"])
    np.testing.assert_allclose([*found.classes.values()], stored["shares"], atol=1e-8)
    assert found.cross_validated == len(stored["checked"])


def test_an_earlier_model_keeps_its_hashes_and_its_sample_speaks_alone():
    model, texts = (
        TextClassifier.load(FIXTURES / "model-v2-checked.npz"),
        recorded("model-v2")["texts"],
    )
    learnt = texts[13:16]
    assert model.model_.score([text.replace(" ", "") for text in learnt]).checked.all()
    found = checking.shares(model, texts, zip(learnt, ["golf", "Hockey", "golf"], strict=True))
    assert (found.accuracy, found.learnt) == (None, 3)
    assert found.classes["golf"].share == pytest.approx(2 / 3)


@pytest.mark.parametrize("name", TAGGERS)
def test_a_version_2_tagger_finds_the_spans_that_it_did(name, tmp_path):
    stored, first = recorded(name), Tagger.load(FIXTURES / f"{name}.npz")
    first.save(tmp_path / "again")
    for tagger in first, Tagger.load(tmp_path / "again"):
        found = [list(map(list, spans)) for spans in tagger.predict(list(stored["spans"]))]
        assert found == list(stored["spans"].values())
        assert (tagger.words, tagger.matches_) == (stored["words"], stored["matches"])
        with pytest.warns(UserWarning, match="learnt from 1 of these"):
            tagger.evaluate([stored["learnt"]], [[]])


@pytest.mark.parametrize("name", TAGGERS)
def test_a_version_2_tagger_has_a_weight_for_each_feature_of_a_text_that_it_learnt_from(name):
    stored = json.loads(np.load(FIXTURES / f"{name}.npz")["header"].tobytes())["features"]
    tagger, learnt = Tagger.load(FIXTURES / f"{name}.npz"), recorded(name)["learnt"]
    pool = Pool([learnt], for_names := name.endswith("names"))
    guesses = pool.guesses(tagger._rules.matches(pool))
    tokens = list(zip(pool.words, guesses, strict=True)) if for_names else pool.words
    features = tagger._fit.family.features
    assert {one for t in range(len(tokens)) for one in features(tokens, t)} <= set(stored)


def test_other_files_get_a_clear_message(sports, words, tmp_path):
    TextClassifier(words).fit(sports[0]).save(path := tmp_path / "m.npz")
    whole, arrays = path.read_bytes(), dict(np.load(path))
    newer = json.dumps({"format": "gefl", "version": 3}).encode()
    for change, message in [
        ({"header": np.frombuffer(newer, np.uint8)}, "newer.*upgrade"),
        ({"theta": arrays["theta"][1:]}, "do not fit"),
        ({"header": [1]}, "not a whole gefl model"),
        ({"theta": np.array([print], object)}, "not a whole gefl model"),
    ]:
        np.savez(path, **arrays | change)
        with pytest.raises(ValueError, match=message):
            TextClassifier.load(path)
    for content in whole[: len(whole) // 2], b"", pickle.dumps(1):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="m.npz is not a whole gefl model"):
            TextClassifier.load(path)


def test_a_version_1_model_can_be_saved_again(tmp_path):
    old = TextClassifier.load(FIXTURES / "model-v1.npz")
    old.set_params(flat_decision=True).save(tmp_path / "m")
    new, texts = TextClassifier.load(tmp_path / "m"), ["goalies, 401k &amp; a bunt"]
    assert (new.predict_proba(texts) == old.predict_proba(texts)).all() and new.flat_decision


@pytest.mark.parametrize(
    "name", ["model-v2-footers", "model-v2-checked", "model-v2-sample", *TAGGERS]
)
def test_any_damage_to_a_field_or_an_array_gets_a_message_or_does_no_harm(name, tmp_path):
    arrays, kind = (
        dict(np.load(FIXTURES / f"{name}.npz")),
        Tagger if "tag" in name else TextClassifier,
    )
    header = json.loads(arrays["header"].tobytes())
    headers = [{field: header[field] for field in header if field != lost} for lost in header]
    for wrong in None, 7, "x", [], [7], ["x", "x"], [["x", []]], {"x": [7]}:
        headers += [header | {field: wrong} for field in header]
    damaged = [arrays | {"header": np.frombuffer(json.dumps(h).encode(), "u1")} for h in headers]
    for part, whole in arrays.items():
        damaged += [arrays | {part: wrong} for wrong in (whole[1:], whole[None], 0, "x", np.nan)]
        damaged.append({other: arrays[other] for other in arrays if other != part})
    refused = 0
    for contents in damaged:
        np.savez(tmp_path / "m.npz", **contents)
        try:
            model = kind.load(tmp_path / "m.npz")
        except ValueError as error:
            assert str(error).startswith(str(tmp_path / "m.npz"))
            refused += 1
        else:
            assert len(model.predict(["a pitcher in Boston", "pitched"])) == 2
    assert refused > len(damaged) / 2


def test_a_bug_of_ours_is_not_blamed_on_the_file(monkeypatch):
    def broken(*arguments, **options):
        raise KeyError("ours")

    monkeypatch.setattr("scipy.sparse.csr_array", broken)
    with pytest.raises(KeyError, match="ours"):
        TextClassifier.load(FIXTURES / "model-v2-plain.npz")


def test_a_pickle_names_only_public_classes_and_gives_the_same_answers():
    named, texts = set(), recorded("model-v2")["texts"]

    class Noting(pickle.Unpickler):
        def find_class(self, module, name):
            named.add(f"{module}.{name}")
            return super().find_class(module, name)

    for kind in KINDS:
        model = load(FIXTURES / f"model-v2-{kind}.npz", kind)
        copy = Noting(io.BytesIO(pickle.dumps(model))).load()
        np.testing.assert_array_equal(copy.predict_proba(texts), model.predict_proba(texts))
        assert (copy.get_params(), copy.new_words()) == (model.get_params(), model.new_words())
    tagger, texts = Tagger.load(FIXTURES / "tagger-v2.npz"), list(recorded("tagger-v2")["spans"])
    assert Noting(io.BytesIO(pickle.dumps(tagger))).load().predict(texts) == tagger.predict(texts)
    ours = {name for name in named if name.startswith("gefl")}
    assert ours == {"gefl.classifier.TextClassifier", "gefl.tagger.Tagger"}


def test_a_pickle_keeps_what_the_user_added(sports, words):
    model = TextClassifier(words, proportions=dict.fromkeys(words, Fraction(1, 3))).fit(sports[0])
    for estimator in model, Tagger.load(FIXTURES / "tagger-v2.npz"), Tagger({}):
        estimator.note = "mine"
        assert pickle.loads(pickle.dumps(estimator)).note == "mine"


def test_a_stored_list_that_names_other_classes_can_be_reported_on(tmp_path):
    arrays = dict(np.load(FIXTURES / "model-v2-plain.npz"))
    header = json.loads(arrays["header"].tobytes()) | {"words": [["chess", ["rook"]]]}
    np.savez(
        tmp_path / "m", **arrays | {"header": np.frombuffer(json.dumps(header).encode(), "u1")}
    )
    assert "<mark>puck</mark>" in report.page(TextClassifier.load(tmp_path / "m.npz"), ["puck"])


def test_the_words_that_are_stored_are_those_of_the_fit(sports, words, tmp_path):
    model = TextClassifier(words).fit(sports[0])
    model.set_params(words={"a": ["x"], "b": ["y"]}).save(tmp_path / "m")
    assert TextClassifier.load(tmp_path / "m").words == words
