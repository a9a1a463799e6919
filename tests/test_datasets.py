import http.server
import io
import tarfile
import threading
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer

from gefl import datasets

MESSAGES = {
    "sraa/realauto/1": "Newsgroups: rec.autos\nSubject: tyres\n\nworn out\n\nagain",
    "sraa/simauto/2": "Newsgroups: rec.autos.simulators\r\n\r\njoystick",
}


def archive(files):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as tar:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            tar.addfile(entry, io.BytesIO(text.encode()))
    return buffer.getvalue()


@given(st.lists(st.text("abAB 1é-\n") | st.just("the puck")))
def test_counts_match_scikit_learn(texts):
    texts = [*texts, "Puck"]
    X, vocabulary = datasets.count_matrix(map(datasets.tokenize, texts))
    peer = CountVectorizer(token_pattern="[a-z]+", vocabulary=vocabulary)
    assert not (peer.transform(texts) != X).nnz
    assert (
        set(vocabulary)
        == {word for text in texts for word in peer.build_analyzer()(text)} - datasets.STOP_WORDS
    )


def test_sraa_loads_without_its_headers_or_is_absent(tmp_path):
    with pytest.raises(datasets.Absent):
        datasets.load("sraa", tmp_path)
    (tmp_path / "sraa.tar.gz").write_bytes(archive(MESSAGES))
    assert datasets.load("sraa", tmp_path) == (
        ["worn out\n\nagain", "joystick"],
        ["realauto", "simauto"],
    )
    assert datasets.load("sraa", tmp_path, subjects=True).texts[0].startswith(" tyres\n")
    assert [path.name for path in tmp_path.iterdir()] == ["sraa.tar.gz"]


def test_an_official_name_is_found_and_its_count_checked(tmp_path):
    (tmp_path / "20_newsgroups.tar.gz").write_bytes(archive(MESSAGES))
    with pytest.raises(datasets.CorpusError, match="2 documents, not 19,997"):
        datasets.load("ibm-mac", tmp_path)


@pytest.mark.parametrize("fault", [None, "missing", "cut", "html", "stall"])
def test_download_leaves_a_whole_file_or_none(fault, tmp_path, monkeypatch, capsys):
    body, done = b"<html>moved</html>" if fault == "html" else archive(MESSAGES), threading.Event()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(404 if fault == "missing" else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[:40] if fault in ("cut", "stall") else body)
            if fault == "stall":
                done.wait(10)

    monkeypatch.delenv("GEFL_DATA", raising=False)
    monkeypatch.setattr(datasets, "TIMEOUT_SECONDS", 0.3 if fault == "stall" else 30)
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        (thread := threading.Thread(target=server.handle_request)).start()
        source = datasets.SRAA._replace(
            url=f"http://127.0.0.1:{server.server_port}/toy.tar.gz", sizes=(2,)
        )
        monkeypatch.setitem(datasets.DATASETS, "toy", (source, ()))
        if fault:
            with pytest.raises(
                datasets.CorpusError, match=r"download http.*save it as .*sraa\.tar\.gz"
            ):
                datasets.load("toy")
        else:
            assert len(datasets.load("toy").texts) == 2 and "downloading" in capsys.readouterr().err
        done.set()
        thread.join()
    assert [path.name for path in Path(tmp_path, "cache/gefl").iterdir()] == (
        [] if fault else ["sraa.tar.gz"]
    )


@pytest.mark.parametrize(
    "name, documents, classes",
    [
        ("movie", 2000, 2),
        ("webkb", 4199, 4),
        ("ibm-mac", 2000, 2),
        ("20-newsgroups", 19997, 20),
        ("financial-healthcare", 1363, 2),
        ("sector.top", 4581, 7),
        ("ag-news", 7600, 4),
        ("sms-spam", 5574, 2),
    ],
)
def test_real_corpora_have_their_sizes_and_no_headers(corpora, name, documents, classes):
    texts, labels = datasets.load(name, corpora)
    assert (len(texts), len(set(labels))) == (documents, classes)
    assert (
        sum("\nNewsgroups:" in text or "Content-Type: text/html" in text for text in texts)
        < documents / 100
    )


def test_real_reuters_and_sequences(corpora):
    assert Counter(part for part, _ in datasets.load("reuters", corpora).labels) == {
        "TRAIN": 9603,
        "TEST": 3299,
    }
    for name, labels in ("cora", 13), ("treebank", 45):
        corpus = datasets.load(name, corpora)
        assert list(map(len, corpus.texts)) == list(map(len, corpus.labels))
        assert len({label for row in corpus.labels for label in row}) == labels
