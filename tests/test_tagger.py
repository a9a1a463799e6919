import json
import pickle
import random
from itertools import pairwise
from pathlib import Path

import pytest
from conftest import rows
from hypothesis import given
from hypothesis import strategies as st

from gefl import datasets, spans, wordlists
from gefl.spans import Pool, Rules
from gefl.tagger import Tagger
from gefl.text import tagger_tokens

RULES = "order: /A\\d{3,4}/\ncity: boston, paris, berlin, new york\ndate: jan*, june, /\\d\\d?/\n"


def requests(count):
    """Simulated running text, with the spans of its fields."""
    chance, made = random.Random(0), []
    cities = ["Boston", "Paris", "Berlin", "Oslo", "Lima", "New York"]
    for _ in range(count):
        day = f"{chance.choice(['January', 'June', 'March'])} {chance.randint(1, 28)}"
        fields = {
            "order": f"A{chance.randint(100, 9999)}",
            "city": chance.choice(cities),
            "date": day,
        }
        start = chance.choice(["Hé,  please send", "Could you ship", "We need\nparcel"])
        text = "{} {order} to our office in {city} before {date} as agreed.".format(start, **fields)
        places = [(text.rindex(value), value, name) for name, value in fields.items()]
        made.append(
            (text, [spans.Span(at, at + len(value), name, value) for at, value, name in places])
        )
    return zip(*made, strict=True)


@given(st.text("ab .,\n北京", max_size=20), st.randoms())
def test_labels_survive_the_trip_through_spans(text, chance):
    tokens = tagger_tokens(text)
    labels = [chance.choice(["x", "y", None]) for _ in tokens.words]
    found = spans.validated(text, spans.from_labels(text, tokens, labels))
    assert spans.to_labels(tokens, found) == labels
    assert "".join("".join(tokens.words).split()) == "".join(text.split())


def test_scores_by_hand():
    scores = spans.Scores()
    truth = spans.validated("v w x y z", [(0, 3, "a"), (6, 9, "b")])
    scores.add(tagger_tokens("v w x y z"), truth, ["a", "a", "b", "b", "a"])
    assert scores.accuracy == 3 / 5 and scores.of() == (1 / 3, 1 / 2, 2 / 5)
    assert scores.of("a") == (1 / 2, 1, 2 / 3)


def matched(entries, text):
    """The tokens that each of one field's rules covers."""
    pool = Pool([text], for_names=False)
    found = sorted(Rules({"a": entries}).matches(pool), key=lambda match: match.tokens.start)
    return [(rule.entry, " ".join(pool.words[t] for t in tokens)) for tokens, rule in found]


def test_what_rules_match():
    entries = [r"/[A-Z]\.,/", "proc", "new york", "trans*", "北京"]
    found = matched(entries, 'J., j., J. (Proc), "New York," Transactions: 在北京。')
    covered = ["J.,", "(Proc),", '"New York,"', "Transactions:", "北 京。"]
    assert found == list(zip(entries, covered, strict=True))


@pytest.mark.parametrize(
    "name, text",
    [
        ("w.txt", 'a: /^\\d{1,2}[:;#"]/, x\nb: /a/b/  # a comment\n'),
        ("w.csv", 'word,class\n/^\\d{1,2}[:;#"]/,a\nx,a\n"/a/b/",b\n'),
        ("w.json", json.dumps({"a": '/^\\d{1,2}[:;#"]/, x', "b": ["/a/b/"]})),
        ("w.yml", "a:\n  - /^\\d{1,2}[:;#\"]/\n  - x\nb: ['/a/b/']\n"),
    ],
)
def test_every_format_keeps_a_regular_expression_whole(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    expected = {"a": ['/^\\d{1,2}[:;#"]/', "x"], "b": ["/a/b/"]}
    assert wordlists.read_words(tmp_path / name, patterns=True) == expected


@pytest.mark.parametrize("entry", [r"-/\d+/", r"/\d{4}/^2", r"/\d{1, 2}/", "/[a/"])
def test_half_a_regular_expression_is_refused(entry):
    with pytest.raises(ValueError, match="regular expression"):
        Rules({"a": entry})


def test_brackets_and_symbols_are_kept():
    found = matched(r"/\d[-/,]\d/，/b/, C++, 5%", "1/2 b C C# (c++) $5 5%.")
    assert [tokens for _, tokens in found] == ["1/2", "b", "(c++)", "5%."]


def test_the_commands_find_fields_that_no_rule_names(command):
    texts, truth = requests(150)
    lines = (
        {"text": t, "spans": [s._asdict() for s in own]}
        for t, own in zip(texts, truth, strict=True)
    )
    Path("r.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    Path("rules.txt").write_text(RULES)
    train = "train r.jsonl --words rules.txt --spans --catch-all other -o t.npz"
    assert "order: tokens matched: /A\\d{3,4}/ 150" in command(train).err
    ours, alone = command("evaluate t.npz r.jsonl").out.split("micro average")[1].split()[3:5]
    assert float(ours) > 0.9 > float(alone)
    first = {"id": "1", "spans": [span._asdict() for span in truth[0]]}
    Path("fixed.jsonl").write_text(json.dumps(first))
    assert "from 1 labelled" in command(f"{train} --checked fixed.jsonl").err
    assert json.loads(command("predict t.npz r.jsonl").out.splitlines()[0]) == first
    assert rows(command("predict t.npz r.jsonl --table").out)[0]["date"] == truth[0][2].text
    Path("fixed.jsonl").write_text(json.dumps(first | {"id": "2"}))
    assert "fixed.jsonl, line 1: characters" in command(f"{train} --checked fixed.jsonl", 1).err
    for line in f"{train} --paper", "predict t.npz r.jsonl --explain":
        assert "does not apply to spans" in command(line, 1).err
    assert "finds spans" in command("sample t.npz r.jsonl", 1).err
    Path("rules.txt").write_text("a: x\nb: /(/\n")
    assert "line 2: /(/ is no regular expression" in command(train, 1).err


def test_a_field_may_follow_another_without_punctuation():
    chance, cities = random.Random(0), ["New York", "Boston", "San Jose", "Reno"]
    streets = [f"{chance.randint(1, 99)} {name} Road" for name in ("Oak", "Elm", "High") * 40]
    texts = [f"{streets.pop()}, {city} {chance.randint(10000, 99999)}" for city in cities * 30]
    words = {"street": r"road, /\d\d?/", "city": "new york, boston", "zip": r"/\d{5}/"}
    found = Tagger(words).fit(texts).predict(texts[:4])
    assert [[span.label for span in own] for own in found] == [list(words)] * 4
    assert [own[1].text for own in found] == cities


@pytest.mark.filterwarnings("ignore:.*matches no token")
def test_cora_from_guessed_rules(corpora, tmp_path):
    texts, labels = datasets.load("cora-spans", corpora)
    words = wordlists.read_words(datasets.WORD_LISTS / "cora.txt", patterns=True)
    tagger = Tagger(words).fit(texts[:400:2])
    tagger.save(tmp_path / "t")
    ours, alone = Tagger.load(tmp_path / "t").evaluate(texts[1::2], labels[1::2])
    assert ours.accuracy > 0.8 and ours.of()[2] > 0.6 > alone.of()[2]


def test_a_stored_tagger_has_the_words_but_not_their_order(tmp_path):
    secret = ["zebra", "may", "owe", "cuba", "eleven", "apples"]
    tagger = Tagger({"animal": ["zebra"], "other": []}).fit([" ".join(secret)])
    tagger.save(tmp_path / "t")
    for stored in pickle.dumps(tagger), (tmp_path / "t").read_bytes():
        assert sorted(secret, key=lambda word: stored.index(f"word0={word}".encode())) == sorted(
            secret
        )
        assert not any(f"{a} {b}".encode() in stored.lower() for a, b in pairwise(secret))
