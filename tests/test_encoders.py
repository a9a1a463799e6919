import pickle
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from conftest import TOPICS

from gefl import cli, encoders
from gefl.classifier import TextClassifier

SYNONYMS = {"Hockey": "nhl", "baseball": "mlb", "golf": "pga"}


def by_topic(texts):
    """A simulated encoder: how many words of each topic a text has."""
    known = [{*TOPICS[name].split(), SYNONYMS[name]} for name in TOPICS]
    return [[len(topic & {*text.split()}) for topic in known] + [1] for text in texts]


@pytest.fixture
def calls(monkeypatch):
    """The name "toy" loads `by_topic`. The list has the texts that it was given."""
    seen = []
    monkeypatch.setattr(
        encoders, "_load", lambda name: lambda texts: seen.extend(texts) or by_topic(texts)
    )
    return seen


def test_words_need_not_occur_and_explanations_still_sum(sports, tmp_path):
    words = {name: [word] for name, word in SYNONYMS.items()}
    TextClassifier(words, encoder=by_topic).fit(sports[0]).save(tmp_path / "m")
    model = TextClassifier.load(tmp_path / "m", encoder=by_topic)
    assert model.score(*sports) > 0.98
    why, scores = model.explain(sports[0][0]), np.sort(model.decision_function(sports[0][:1])[0])
    assert sum(dict(why.words).values()) + why.baseline == pytest.approx(scores[-1] - scores[-2])
    assert dict(why.words)["(encoder)"] > 0
    with pytest.raises(ValueError, match="same encoder"):
        TextClassifier.load(tmp_path / "m")


def test_the_cache_spares_embedding_and_can_be_turned_off(
    sports, words, calls, tmp_path, monkeypatch
):
    TextClassifier(words, encoder="toy").fit(sports[0]).save(tmp_path / "m")
    calls.clear()
    labels = TextClassifier.load(tmp_path / "m").predict(sports[0])
    assert not calls
    monkeypatch.setenv("GEFL_NO_CACHE", "1")
    copy = pickle.loads(pickle.dumps(TextClassifier.load(tmp_path / "m")))
    assert (copy.predict(sports[0]) == labels).all() and set(sports[0]) <= set(calls)


def test_a_name_that_gives_other_vectors_is_noticed(sports, words, calls, tmp_path, monkeypatch):
    TextClassifier(words, encoder="toy").fit(sports[0]).save(tmp_path / "m")
    monkeypatch.setattr(encoders, "_load", lambda name: lambda texts: np.ones((len(texts), 4)))
    with pytest.raises(ValueError, match="other vectors"):
        TextClassifier.load(tmp_path / "m").predict(["a new text"])


def test_without_the_extra_the_error_gives_the_command(words, monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(ValueError, match=r"pip install .*\[encoder\]"):
        TextClassifier(words, encoder="any").fit(["puck"])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.skipif(not find_spec("sentence_transformers"), reason="needs the extra `encoder`")
def test_a_real_encoder_from_the_names_alone(tmp_path, monkeypatch, capsys):
    texts = {
        "food": ["I baked bread", "The soup needs salt", "Pizza for dinner", "Fresh apples"],
        "weather": ["It rained all day", "A storm is coming", "Sunny and warm", "Snow tonight"],
    }
    monkeypatch.chdir(tmp_path)
    Path("docs.txt").write_text("\n".join(texts["food"] + texts["weather"]))
    encoder = ["--encoder", "sentence-transformers/all-MiniLM-L6-v2"]
    assert cli.main(["train", "docs.txt", "--classes", "food,weather", "-o", "m", *encoder]) == 0
    assert cli.main(["predict", "m", "docs.txt"]) == 0
    labels = [line.split(",")[1] for line in capsys.readouterr().out.splitlines()[1:]]
    assert labels == ["food"] * 4 + ["weather"] * 4
