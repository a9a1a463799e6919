import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

import gefl
from gefl import datasets
from gefl.classifier import TextClassifier


def test_it_learns_beyond_the_words(sports, words):
    texts, labels = sports
    model = TextClassifier(words).fit(iter(texts))
    assert model.score(texts, labels) > 0.98 > 0.85 > np.mean(model.keyword_vote(texts) == labels)
    assert model.predict(["The ZAMBONI!"]) == ["Hockey"]
    assert "zamboni" in model.new_words(8)["Hockey"] and "puck" not in model.new_words()["Hockey"]
    assert model.matches_["puck"] == sum("puck" in text for text in texts)
    assert model.sizes_ == pd.Series(model.predict(texts)).value_counts().to_dict()


def test_paper_is_the_papers_recipe(sports, words):
    counter = CountVectorizer(stop_words=list(datasets.STOP_WORDS), token_pattern="[a-z]+")
    X = counter.fit_transform(sports[0])
    plain = gefl.GEClassifier(
        {counter.vocabulary_[word]: [name] for name in words for word in words[name]}
    ).fit(X)
    ours = TextClassifier(words, paper=True).fit(sports[0])
    assert ours.predict_proba(sports[0]) == pytest.approx(plain.predict_proba(X), abs=1e-6)


def test_scikit_learn_and_pandas(sports, words):
    texts, labels = (
        pd.Series([*sports[0], None, np.nan, pd.NA], index=range(303, 0, -1)),
        sports[1] + ["golf"] * 3,
    )
    model = make_pipeline(TextClassifier(words)).fit(texts, labels[::-1])  # y does not train
    assert (model.predict_proba(texts) == clone(model).fit(texts).predict_proba(texts)).all()
    assert (pickle.loads(pickle.dumps(model)).predict(texts) == model.predict(texts)).all()
    assert (
        GridSearchCV(TextClassifier(words), {"paper": [True, False]}, cv=2)
        .fit(texts, labels)
        .best_score_
        > 0.9
    )


def test_stop_words_and_rare_words_count_when_they_are_the_users(sports, words):
    model = TextClassifier(words | {"golf": ["the", "c++", "rare"]}).fit([*sports[0], "c++ rare"])
    assert [model.matches_[word] for word in ("c++", "rare")] == [1, 1] and model.matches_[
        "the"
    ] > 100
    assert model.known_words(["the", "c++", "of", ""]).tolist() == [1, 1, 0, 0]


def test_labels_teach_a_class_that_has_no_words(sports, words):
    texts, labels = sports
    del words["golf"]
    some = [label.upper() if label == "Hockey" else label for label in labels[:15]] + [
        None,
        "",
        " ",
    ] * 95
    with pytest.warns(UserWarning, match=r"the word list lacks, \['golf'\]"):
        assert TextClassifier(words).fit(texts, labels=some).score(texts, labels) > 0.95


@pytest.mark.filterwarnings("ignore:the labels add")
def test_integer_labels_as_pandas_keeps_and_writes_them(sports, tmp_path):
    column = pd.Series([0, 1, 2] * 5 + [None] * 285)
    model = TextClassifier(
        {0: ["puck"], 1: ["bat"]}, proportions=column.value_counts(normalize=True)
    )
    model.fit(sports[0], labels=column).save(tmp_path / "m")
    assert TextClassifier.load(tmp_path / "m").predict(sports[0][:3]).tolist() == [0, 1, 2]
    written = [line.strip('"') for line in column.to_csv(index=False, header=False).split()]
    model = TextClassifier({"0": ["puck"], "1": ["bat"], "2": ["tee"]}).fit(
        sports[0], labels=written
    )
    assert written[0] == "0.0" and model.classes_.tolist() == ["0", "1", "2"]


@pytest.mark.parametrize("paper", [False, True])
def test_a_catch_all_takes_the_other_topic(sports, words, paper):
    assert TextClassifier(words | {"golf": []}, paper=paper).fit(sports[0]).score(*sports) > 0.9


def test_stated_proportions_set_the_sizes(words):
    random = np.random.default_rng(0)
    texts = [
        " ".join(random.choice(["puck", "putt", *"uvwxyz"], 3)) + f" {'k' * (i % 40)}q"
        for i in range(400)
    ]
    model = TextClassifier({"a": ["puck"], "b": ["putt"]}, proportions={"A": 0.25}).fit(texts)
    assert model.sizes_["a"] == pytest.approx(100, abs=20)


def test_dense_features_carry_what_the_words_cannot(sports, words, tmp_path):
    texts, labels = sports
    texts = [text if i < 150 else "the" for i, text in enumerate(texts)]
    dense = np.tile(np.eye(3), (100, 1)) + np.random.default_rng(0).normal(0, 0.1, (300, 3))
    TextClassifier(words).fit(texts, features=dense).save(tmp_path / "m")
    model = TextClassifier.load(tmp_path / "m")
    assert np.mean(model.predict(texts, features=dense) == labels) > 0.95
    why, scores = (
        model.explain(texts[0], dense[0]),
        model.decision_function(texts[:1], dense[:1])[0],
    )
    assert sum(part for _, part in why.words) + why.baseline == pytest.approx(
        np.ptp(np.sort(scores)[-2:])
    )
    with pytest.raises(ValueError, match="3 dense features"):
        model.predict(texts)


@pytest.mark.parametrize("paper", [False, True])
def test_explanations_sum_to_the_log_odds(sports, words, paper):
    model, texts = (
        TextClassifier(words, paper=paper).fit(sports[0]),
        [*sports[0][:9], "puck puck bat", ""],
    )
    ranked = np.sort(model.predict_proba(texts))
    for why, label, p in zip(model.explain(texts), model.predict(texts), ranked, strict=True):
        assert why.label == label
        assert sum(part for _, part in why.words) + why.baseline == pytest.approx(
            np.log(p[-1] / p[-2])
        )


def test_own_tokenizer(tmp_path):
    def tokenizer(text):
        return text.split("|")

    texts = ["New York|big apple", "big apple|taxi", "L.A.|beach", "beach|surf"] * 5
    TextClassifier({1: ["new york"], 2: ["L.A."]}, tokenizer=tokenizer).fit(texts).save(
        tmp_path / "m"
    )
    assert TextClassifier.load(tmp_path / "m", tokenizer).predict(texts[:4]).tolist() == [
        1,
        1,
        2,
        2,
    ]
    with pytest.raises(ValueError, match="same tokenizer"):
        TextClassifier.load(tmp_path / "m")


@pytest.mark.parametrize(
    "change, message",
    [
        ({"golf": ["putt", "birdy"]}, "'birdy' matches no document; near spellings: birdie"),
        ({"chess": ["rook"]}, "class 'chess' has no word that matches"),
        ({"baseball": ["game^99", "team^99", "won^99", "fans^99"]}, "nearly everything"),
    ],
)
def test_warnings(sports, words, change, message):
    with pytest.warns(UserWarning) as caught:
        TextClassifier(words | change, paper=True).fit(sports[0])
    assert any(message in str(warning.message) for warning in caught)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "texts, options, message",
    [
        ("one text", {}, "put a single text in a list"),
        ([], {}, "no documents"),
        ([b"puck"], {}, "not a string"),
        (["nothing here"], {}, "none of the words"),
        (["puck"], {"proportions": {"golf": 0.5}}, "at most one"),
        (["puck"], {"proportions": {"chess": 1}}, "not among"),
        (["puck"] * 11, {}, "the limit is 10 documents"),
    ],
)
def test_bad_input(words, texts, options, message, monkeypatch):
    monkeypatch.setattr("gefl.text.MAX_DOCUMENTS", 10)
    with pytest.raises(ValueError, match=message):
        TextClassifier(words, **options).fit(texts)


def test_a_saved_model_is_the_same_model(sports, words, tmp_path):
    model = TextClassifier(
        words | {"golf": ["put*", "-puck"]}, proportions={"golf": 0.3, "hockey": 0.3}
    ).fit(sports[0])
    model.save(tmp_path / "model")
    loaded = TextClassifier.load(tmp_path / "model")
    assert (loaded.predict_proba(sports[0]) == model.predict_proba(sports[0])).all()
    assert (loaded.get_params(), loaded.new_words()) == (model.get_params(), model.new_words())
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_a_model_without_a_seed_loads(sports, words, tmp_path):
    TextClassifier(words, seed=None).fit(sports[0]).save(tmp_path / "m.npz")
    assert TextClassifier.load(tmp_path / "m.npz").seed is None


def test_two_classes_can_be_calibrated_and_ranked(sports):
    texts, y = sports[0], [label == "golf" for label in sports[1]]
    model = TextClassifier({True: ["putt", "tee"], False: ["puck", "bat"]}, flat_decision=True)
    assert cross_val_score(model, texts, y, cv=2, scoring="roc_auc").min() > 0.9
    assert CalibratedClassifierCV(model, cv=2).fit(texts, y).score(texts, y) > 0.9


def test_blank_texts_take_no_part(sports, words):
    plain = TextClassifier(words).fit(sports[0])
    gappy = TextClassifier(words).fit([None, " ", *sports[0], *[""] * 999])
    assert gappy.sizes_ == plain.sizes_ and gappy.predict([""])[0] in words
    assert (gappy.predict_proba(sports[0]) == plain.predict_proba(sports[0])).all()


def test_a_job_past_the_memory_limit_is_refused_as_the_texts_come(words, monkeypatch):
    monkeypatch.setattr(gefl, "MEMORY_LIMIT", 1e6)
    texts = iter(["puck"] * 100_000)
    with pytest.raises(ValueError, match="GB of memory"):
        TextClassifier(words).fit(texts)
    assert len(list(texts)) > 90_000


def test_a_warning_points_at_the_users_own_line(sports, words):
    with pytest.warns(UserWarning, match="'birdy'") as caught:
        TextClassifier(words | {"golf": ["putt", "birdy"]}).fit(sports[0])
    assert caught[0].filename == __file__


def test_minus_one_marks_an_unlabelled_text_unless_it_is_a_class(sports, words):
    texts, labels = sports
    expected = TextClassifier(words).fit(texts, labels=[*labels[:9], *[None] * 291])
    for marked in [*labels[:9], *[-1] * 291], np.array([*labels[:9], *[-1] * 291]):
        model = TextClassifier(words).fit(texts, labels=marked)
        assert (model.predict_proba(texts) == expected.predict_proba(texts)).all()
    lone = TextClassifier({"golf": ["putt"]}, multi_label=True)
    assert lone.fit(texts, labels=[-1, -1, "golf"] + [-1] * 297).classes_.tolist() == ["golf"]
    signed = TextClassifier({-1: ["puck"], 1: ["putt"]}).fit(texts, labels=[-1] + [None] * 299)
    assert signed.model_.learnt.classes.tolist() == [0]


def test_save_writes_what_was_fitted(sports, words, tmp_path):
    model = TextClassifier(words, seed=3).fit(sports[0])
    before, vote = model.get_params(), model.keyword_vote(sports[0])
    model.set_params(seed=4, paper=True, words={"a": ["b"]}, proportions={"a": 1}, multi_label=True)
    model.save(tmp_path / "m")
    loaded = TextClassifier.load(tmp_path / "m")
    assert loaded.get_params() == before and (loaded.keyword_vote(sports[0]) == vote).all()


def test_texts_may_be_given_by_either_name(sports, words):
    model, texts = TextClassifier(words).fit(texts=sports[0]), sports[0][:5]
    for method in model.predict, model.predict_proba:
        assert (method(texts=texts) == method(X=texts)).all()
        with pytest.raises(ValueError, match="texts must be"):
            method()


def test_a_pipeline_routes_labels(sports, words):
    texts, labels = sports
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(TextClassifier(words)).fit(texts, labels=labels[:7] + [None] * 293)
        assert len(pipeline[-1].model_.learnt.keys) == 7 and pipeline.score(*sports) > 0.95
        scores = cross_val_score(pipeline, texts, labels, params={"labels": labels}, cv=2)
    assert scores.min() > 0.95
