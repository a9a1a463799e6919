import json
import os
import pickle
import shutil
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from conftest import TOPICS

from gefl import classifier, cli, encoders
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

    def encode(texts):
        seen.extend(texts)
        return by_topic(texts)

    monkeypatch.setattr(encoders, "_load", lambda *_: (encode, 0, "first", 0.01))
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
    monkeypatch.setattr(
        encoders, "_load", lambda *_: (lambda texts: np.eye(4)[:3], 0, "first", 0.01)
    )
    with pytest.raises(ValueError, match="other vectors"):
        TextClassifier.load(tmp_path / "m").predict(["a new text"])


def test_a_function_whose_vectors_moved_a_little_is_noticed():
    probe = encoders.Encoder(by_topic)(encoders.PROBES)
    moved = encoders.Encoder(lambda texts: np.add(by_topic(texts), [0.02, 0, 0, 0]), probe)
    with pytest.raises(ValueError, match="other vectors"):
        moved(["puck"])


def cache_file(tmp_path):
    return closing(sqlite3.connect(tmp_path / "cache/gefl/vectors/all.sqlite"))


@pytest.mark.parametrize(
    "damage", [b"\xff" * 16, b"\x7f" * 16, bytes(16), b"short", "x" * 16, None]
)
def test_a_damaged_entry_is_computed_again(calls, tmp_path, damage):
    whole = encoders.Encoder("toy")(["puck", "putt"])
    with cache_file(tmp_path) as cache, cache:
        cache.execute("UPDATE vectors SET vector = ?", [damage])
    assert (encoders.Encoder("toy")(["puck", "putt"]) == whole).all()
    assert calls.count("puck") == 2


def test_the_cache_starts_afresh_past_its_limit(calls, tmp_path, monkeypatch):
    monkeypatch.setattr(encoders, "MAX_CACHE", 100_000)
    texts = [f"puck {i}" for i in range(10_000)]
    assert np.ptp(encoders.Encoder("toy")(texts), axis=0).max() == 0
    assert (tmp_path / "cache/gefl/vectors/all.sqlite").stat().st_size < 140_000


def test_only_the_texts_that_train_are_embedded(sports, words, calls, monkeypatch):
    monkeypatch.setattr(classifier, "MOST_WITH_VECTORS", 60)
    texts, labels = sports
    given = [*labels[:10], *[None] * 290]
    checked = list(zip(texts[10:15], labels[10:15], strict=True))
    model = TextClassifier(words, encoder="toy").fit(texts, labels=given, checked=checked)
    embedded = set(calls).intersection(texts)
    assert set(texts[:15]) <= embedded and 60 <= len(embedded) == model.n_documents_ <= 75
    backwards = TextClassifier(words, encoder="toy")
    backwards.fit(texts[::-1], labels=given[::-1], checked=checked)
    assert set(calls).intersection(texts) == embedded
    assert model.score(*sports) > 0.95


@pytest.mark.parametrize(
    "file, package, extra",
    [
        ("model.safetensors", "sentence_transformers", "encoder"),
        ("model.onnx", "onnxruntime", "onnx"),
    ],
)
def test_an_error_names_the_extra_that_a_model_needs(
    words, tmp_path, monkeypatch, file, package, extra
):
    for name in file, "tokenizer.json":
        (tmp_path / name).touch()
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ValueError, match=rf'needs the package {package}.*install ".\[{extra}\]"$'):
        TextClassifier(words, encoder=tmp_path).fit(["puck"])


def test_a_folder_that_is_gone_is_not_sought_on_the_hub(words, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(ValueError, match="it has no weights.*--encoder"):
        TextClassifier(words, encoder=tmp_path / "gone").fit(["puck"])


def test_with_no_extra_the_error_names_both(words, monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(ValueError, match=r"\[onnx\].*\[encoder\]"):
        TextClassifier(words, encoder="some/model").fit(["puck"])


# Real models, which are downloaded once

EXPORT, ORIGINAL = "Xenova/all-MiniLM-L6-v2", "sentence-transformers/all-MiniLM-L6-v2"
needs_onnx = pytest.mark.skipif(not find_spec("onnxruntime"), reason="needs the extra `onnx`")
needs_torch = pytest.mark.skipif(not find_spec("sentence_transformers"), reason="needs `encoder`")
FOOD = ["I baked bread", "The soup needs salt", "Pizza for dinner", "Fresh apples"]
WEATHER = ["It rained all day", "A storm is coming", "Sunny and warm", "Snow tonight"]
LONG = "The soup needs salt. " * 30 + "It rained all day. " * 60


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "name", [pytest.param(EXPORT, marks=needs_onnx), pytest.param(ORIGINAL, marks=needs_torch)]
)
def test_a_real_encoder_trains_from_names_and_then_needs_no_network(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("docs.txt").write_text("\n".join(FOOD + WEATHER))
    train = ["train", "docs.txt", "--classes", "food,weather", "-o", "m", "--encoder", name]
    assert cli.main(train) == 0
    header = json.loads(np.load("m")["header"].tobytes())
    assert len(header["revision"]) == 40 and header["length"] == 256
    script = f"""if True:
        import sys
        from gefl import cli
        assert cli.main({train}) == cli.main(["predict", "m", "docs.txt"]) == 0
        assert ("torch" in sys.modules) == {name == ORIGINAL}"""
    with socket.create_server(("127.0.0.1", 0)) as silent_hub:
        hub = f"http://127.0.0.1:{silent_hub.getsockname()[1]}"
        variables = os.environ | {"HF_ENDPOINT": hub, "GEFL_NO_CACHE": "1"}
        out = subprocess.check_output([sys.executable, "-c", script], env=variables, timeout=200)
        silent_hub.setblocking(False)
        with pytest.raises(BlockingIOError):
            silent_hub.accept()
    labels = [line.split(b",")[1] for line in out.splitlines()[1:]]
    assert labels == [b"food"] * 4 + [b"weather"] * 4


@needs_onnx
@pytest.mark.filterwarnings("ignore")
def test_an_exports_vector_is_the_same_in_any_company(monkeypatch):
    monkeypatch.setenv("GEFL_NO_CACHE", "1")
    encoder, texts = encoders.Encoder(EXPORT), [*FOOD, LONG, "", *WEATHER]
    together = encoder(texts)
    monkeypatch.setattr(encoders.kernels, "THREADS", 1)
    assert (np.vstack([encoder([text]) for text in texts]) == together).all()


@pytest.fixture
def folder(tmp_path):
    """The original's folder, with the export in float32 too."""
    from huggingface_hub import snapshot_download

    patterns = {EXPORT: "onnx/model.onnx", ORIGINAL: ["*.json", "*.txt", "model.safetensors"]}
    for name, wanted in patterns.items():
        found = Path(snapshot_download(name, allow_patterns=wanted))
        ignored = shutil.ignore_patterns("*quantized*")
        shutil.copytree(found, tmp_path / "model", ignore=ignored, dirs_exist_ok=True)
    return tmp_path / "model"


@needs_onnx
@needs_torch
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "pooling, length",
    [({"pooling_mode_mean_tokens": True}, 256), ({"pooling_mode": "cls"}, 20)]
    + [({"pooling_mode_mean_tokens": False, "pooling_mode_max_tokens": True}, 100)],
)
def test_an_export_follows_its_own_pooling_and_length_as_pytorch_does(folder, pooling, length):
    settings = {"word_embedding_dimension": 384, **pooling}
    (folder / "1_Pooling/config.json").write_text(json.dumps(settings))
    (folder / "sentence_bert_config.json").write_text(json.dumps({"max_seq_length": length}))
    by_torch = encoders.Encoder(folder)([*FOOD, LONG])
    (folder / "model.safetensors").unlink()
    by_onnx = encoders.Encoder(folder)
    by_onnx.has_cache = False
    assert by_onnx([*FOOD, LONG]) == pytest.approx(by_torch, abs=1e-4)
    assert by_onnx.length == length


@needs_onnx
@pytest.mark.filterwarnings("ignore:.*matches no", "ignore::DeprecationWarning")
def test_a_length_is_kept_warned_of_and_part_of_the_key(folder, tmp_path):
    def set_length(length):
        (folder / "sentence_bert_config.json").write_text(json.dumps({"max_seq_length": length}))

    (folder / "model.safetensors").unlink()
    words = {"food": ["soup"], "weather": ["storm"]}
    TextClassifier(words, encoder=folder).fit([*FOOD, *WEATHER, LONG]).save(tmp_path / "m")
    before = TextClassifier.load(tmp_path / "m").predict_proba([LONG])
    at_256 = encoders.Encoder(folder)([LONG])
    set_length(64)
    assert abs(encoders.Encoder(folder)([LONG]) - at_256).max() > 0.01
    assert (TextClassifier.load(tmp_path / "m").predict_proba([LONG]) == before).all()
    with pytest.warns(UserWarning, match="first 64 tokens"):
        TextClassifier(words, encoder=folder).fit([*FOOD, *WEATHER, *(LONG + x for x in "abc")])
    shutil.rmtree(folder / "1_Pooling")
    with pytest.warns(UserWarning, match="states no pooling"):
        encoders.Encoder(folder)([LONG])
    (folder / "2_Dense").mkdir()
    with pytest.raises(ValueError, match=r"last layers.*\[encoder\]"):
        encoders.Encoder(folder)([LONG])


@needs_torch
@pytest.mark.filterwarnings("ignore")
def test_a_folders_own_code_does_not_run(folder, tmp_path):
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\nclass Layer: ...")
    modules = json.loads((folder / "modules.json").read_text())
    (folder / "modules.json").write_text(json.dumps([modules[0] | {"type": "own.Layer"}]))
    with pytest.raises(ValueError, match="cannot load the encoder"):
        encoders.Encoder(folder)(["puck"])
    assert not (tmp_path / "ran").exists()
