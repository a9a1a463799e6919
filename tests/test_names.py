"""Names in running text: a Tagger whose list has a catch-all."""

import json
import random
import string
import subprocess
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gefl import spans
from gefl.classifier import TextClassifier
from gefl.spans import Opening, Pool, Rules
from gefl.tagger import Tagger
from gefl.text import Reader, name_tokens

pytestmark = pytest.mark.filterwarnings("ignore:.*matches no token")

LISTED = ["Oslo", "Lima", "Quito", "Cairo", "Riga", "New York"]
UNLISTED = ["Bergen", "La Paz"]


def names(entries, *texts):
    """The names that a model finds in the texts that it was trained on."""
    found = Tagger({"name": entries, "other": []}).fit(texts).predict(texts)
    return [span.text for own in found for span in own]


def trips(count=300):
    """Simulated sentences, each with the span of its city."""
    chance, texts, truth = random.Random(0), [], []
    for _ in range(count):
        start = chance.choice(["We flew to", "They live in", "My parcel is stuck in", "Trains to"])
        city = chance.choice(LISTED + UNLISTED)
        end = chance.choice([" last week", " again", " since May", ", as usual", " by the sea"])
        more = chance.sample(["rain", "fell", "and", "prices", "rose", "so", "Mum", "left"], 4)
        texts.append(f"{start} {city}{end}. Then {' '.join(more)}.")
        truth.append([spans.Span(len(start) + 1, len(start) + 1 + len(city), "city", city)])
    return texts, truth


def write_lines(path, records):
    Path(path).write_text("".join(json.dumps(record) + "\n" for record in records))


@pytest.mark.parametrize(
    "entries, text, expected",
    [
        ("oslo, lima", "We saw Oslo Lima and more.", ["Oslo", "Lima"]),
        ("york, new york, new york city", "In New York City, or York.", ["New York City", "York"]),
        ("olive oil", "I ate an olive. Oil is dear. Olive oil too.", ["Olive oil"]),
        ("oslo", 'To ("Oslo"), then!', ["Oslo"]),
        ("oslo", "l'Oslo, Oslo's, Oslo—yes, Oslo/Lima, ex-Oslo, Oslo’s", ["Oslo"] * 6),
        ("IT", "It is up to IT to mend it.", ["IT"]),
        ("c++, c#", "Is C++ (or C#) like C?", ["C++", "C#"]),
        ("st. louis", "We left St. Louis.", ["St. Louis"]),
        ("ice cream", "Ice-cream or ice cream.", ["Ice-cream", "ice cream"]),
        ("goal*", "The goalie is in.", ["goalie"]),
        ("北京, 上海", "我在北京和上海工作。", ["北京", "上海"]),
        ("café, दिल्ली", "A cafe\u0301 in दिल्ली।", ["cafe\u0301", "दिल्ली"]),
        ("oslo", "<b>Oslo</b> &amp; <a href='oslo'>it</a>", ["Oslo"]),
        (r"/[\w.]+@[\w.]+/", "Write to a.b@example.org.", ["a.b@example.org"]),
        (r"/[A-Z]\d \d[A-Z]{2}/", "At N1 9GU, not XN1 9GU.", ["N1 9GU"]),
        (r"june, /\d\d?/", "On June 5, or 6 June.", ["June 5", "6 June"]),
        ("pixel 8, ipad", "Pixel 8 iPad Pixel 8", ["Pixel 8", "iPad", "Pixel 8"]),
        (r"/\$\d/", "It is $5 $6", ["$5", "$6"]),
        (r"/\S+@\S+/", "Ask (a@b.org), or <c@d.org>.", ["a@b.org", "c@d.org"]),
        (r"/[A-Z]\.[A-Z]\./, /\(?\d+\)? \d+/", "U.S. at (020) 1.", ["U.S.", "(020) 1"]),
        (r"/(?x)\d+#digits/, /[^\s]+@.*/", "Send 12 to a@b now", ["12", "a@b"]),
        (r"/\d €/", "For 8\xa0€.", ["8\xa0€"]),
        ("olive oil", "<li>olive</li><li>oil</li> or olive oil", ["olive oil"]),
        ("café, oslo", "A caf&eacute; at l\u02bcOslo\u200f.", ["caf&eacute;", "Oslo"]),
        ("bean, rome", "Beans, peas, a pea, and a bean, by Romans.", ["Beans", "bean"]),
        ("apple, -apple pie", "An apple, and an apple pie.", ["apple"]),
    ],
)
def test_a_span_starts_and_ends_where_the_name_does(entries, text, expected):
    assert names(entries, text) == expected


def test_other_forms_are_the_classifiers_and_quotes_turn_them_off():
    texts = ["Add the tomatoes.", "A tomato is red.", "Chop two onions.", "One onion will do."]
    classifier = TextClassifier({"a": ["tomato"], "b": ['"onion"']}).fit(texts)
    assert classifier.forms_ == {"tomato": ["tomatoes"], "onion": []}
    assert names('tomato, "onion"', *texts) == ["tomatoes", "tomato", "onion"]


PIECES = ["a", "B", "ab", "IT", "it", "é", "e\u0301", "北", "3", " ", " ", "-", "'", ".", "+"]


@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=12).map("".join), max_size=20))
def test_rules_match_as_a_classifiers_words_do(texts):
    entries = ["a", "a b", "ab*", "IT", "é", "北", "b+", "a3"]
    pool, rules = Pool(texts, for_names=True), Rules({"name": entries, "other": []})
    ours = [[0] * len(entries) for _ in texts]
    for tokens, rule in rules.matches(pool):
        ours[pool.starts.searchsorted(tokens.start, "right") - 1][entries.index(rule.entry)] += 1
    assert ours == Reader(entries).read(texts).written.toarray().tolist()


@given(st.text("ab .,'\n北\u0301", max_size=20), st.randoms())
def test_names_side_by_side_survive_the_trip_through_spans(text, chance):
    tokens, labels = name_tokens(text), []
    for _ in tokens.words:
        going_on = [spans.field_of(label) for label in labels[-1:]]
        labels.append(chance.choice([None, Opening("x"), Opening("y"), *going_on]))
    found = spans.validated(text, spans.from_labels(text, tokens, labels))
    assert spans.to_labels(tokens, found, openings=True) == labels


def test_names_that_stand_where_listed_ones_do_are_found_and_reported(command):
    texts, truth = trips()
    Path("docs.txt").write_text("\n".join(texts))
    Path("words.txt").write_text(f"city: {', '.join(LISTED)}")
    said = command("train docs.txt --words words.txt --spans --catch-all other -o m.npz").err
    counts = sorted((sum(name in text for text in texts), name) for name in UNLISTED)
    reported = ", ".join(f"{name} {count}" for count, name in counts[::-1])
    assert f"city: names found that are not in the list: {reported}\n" in said
    assert Tagger.load("m.npz").predict(texts) == truth


def test_a_list_of_quoted_names_or_of_regular_expressions_is_only_looked_up():
    texts, _ = trips()
    for entries in [f'"{name}"' for name in LISTED], [f"/{'|'.join(LISTED)}/"]:
        tagger = Tagger({"city": entries, "other": []}).fit(texts)
        found = tagger.predict([*texts, "We flew to Tromsø again."])
        assert {span.text for own in found for span in own} == set(LISTED)


def test_a_list_of_names_without_a_catch_all_gets_a_warning(command):
    Path("docs.txt").write_text("\n".join(trips(60)[0]))
    Path("words.txt").write_text("city: oslo, lima\nmonth: may")
    said = command("train docs.txt --words words.txt --spans -o m.npz").err
    assert "warning: the rules cover" in said and "--catch-all" in said
    with pytest.warns(UserWarning, match="far more than a rule's match.*--catch-all"):
        Tagger({"a": "x", "b": "y"}).fit(["x u v " * 5 + "w. y u v" + " y u v" * 5] * 3)


def test_evaluate_scores_the_spans_that_predict_writes(command):
    texts, truth = trips(80)
    # Every third true span is one letter short, and so has the right tokens but is no match.
    truth[::3] = [[(own[0].start, own[0].end - 1, "city")] for own in truth[::3]]
    given = [[list(span[:3]) for span in own] for own in truth]
    write_lines("d.jsonl", ({"text": t, "spans": own} for t, own in zip(texts, given, strict=True)))
    Path("words.txt").write_text("city: oslo, lima, riga, york\nother:")
    command("train d.jsonl --words words.txt --spans -o m.npz")
    written = [
        json.loads(line)["spans"] for line in command("predict m.npz d.jsonl").out.splitlines()
    ]
    found = [(i, s["start"], s["end"]) for i, own in enumerate(written) for s in own]
    hits = sum([start, end, "city"] in given[i] for i, start, end in found)
    expected = hits / len(found), hits / 80, 2 * hits / (len(found) + 80)
    printed = command("evaluate m.npz d.jsonl").out.split("micro average")[1].split()[1:4]
    assert printed == [f"{figure:.3f}" for figure in expected] and 0 < hits < len(found)


def test_doccanos_examples_teach_a_field_that_has_no_rule(command):
    texts, truth = trips(60)
    labels = ([list(span[:3]) for span in own] for own in truth)
    write_lines("d.jsonl", ({"text": t, "label": y} for t, y in zip(texts, labels, strict=True)))
    Path("docs.txt").write_text("\n".join(texts))
    Path("words.txt").write_text("month: may\nother:")
    for how in "d.jsonl --use-labels", "docs.txt --checked d.jsonl":
        assert "from 60 labelled" in command(f"train {how} --words words.txt --spans -o m.npz").err
        assert Tagger.load("m.npz").predict(texts) == truth
    write_lines("d.jsonl", [{"text": texts[0], "entities": []}])
    said = command("train d.jsonl --use-labels --words words.txt --spans -o m.npz", 1).err
    assert "--label-column" in said


def test_examples_overrule_the_list():
    texts = [f"The {kind} is {state}." for kind in ("rose", "tulip") for state in "abcdefghij"]
    texts += [f"Then {what} rose again." for what in "abcdefghij"]
    labels = [[(4, text.index(" is"), "flower")] if " is" in text else [] for text in texts]
    tagger = Tagger({"flower": "rose, tulip", "other": []}).fit(texts, labels)
    assert list(map(len, tagger.predict(["The rose is z.", "Then z rose again."]))) == [1, 0]


def test_examples_never_overrule_a_veto():
    texts, truth = trips(60)
    tagger = Tagger({"city": [*LISTED, "-Bergen"], "other": []}).fit(texts, truth)
    found = {span.text for own in tagger.predict(texts) for span in own}
    assert found == {*LISTED, "La Paz"}


@pytest.mark.filterwarnings("ignore:contradictory")
def test_texts_that_nobody_labelled_are_noticed_among_the_examples():
    texts, truth = trips(60)
    with pytest.warns(UserWarning, match="leave most listed names unmarked"):
        Tagger({"city": LISTED, "other": []}).fit(texts, truth[:10] + [[]] * 50)


def test_a_field_named_by_numpy_has_the_same_features():
    texts, truth = trips(20)
    kinds = "city", np.str_("city")
    one, other = (Tagger({name: LISTED, "other": []}).fit(texts, truth) for name in kinds)
    assert one._model.features == other._model.features


def test_blank_texts_get_a_message(command):
    Path("docs.csv").write_text('text\n" "\n')
    Path("words.txt").write_text("city: oslo\nother:")
    assert "no rule matches" in command("train docs.csv --words words.txt --spans -o m.npz", 1).err


def test_listed_names_stay_apart_unless_examples_join_them():
    texts, truth = trips(40)
    words, pair = {"city": LISTED, "other": []}, "We flew to Oslo Lima again."
    assert len(Tagger(words).fit(texts, truth).predict([pair])[0]) == 2
    pairs = [f"They live in {a} {b} now." for a in LISTED[:4] for b in LISTED[:4]]
    joined = [[(13, len(text) - 5, "city")] for text in pairs]
    assert len(Tagger(words).fit(texts + pairs, truth + joined).predict([pair])[0]) == 1


def test_a_rule_that_takes_too_long_is_named(monkeypatch):
    run = subprocess.check_output
    monkeypatch.setattr(subprocess, "check_output", lambda *a, **k: run(*a, **k | {"timeout": 0.5}))
    with pytest.raises(ValueError, match=r"the rule /\(\\w\+.*@x/ takes too long"):
        names([r"/(\w+\.?)+@x/"], "a" * 40)


def test_a_list_of_fifty_thousand_names():
    chance = random.Random(0)
    made_up = ["".join(chance.choices(string.ascii_lowercase, k=9)) for _ in range(50_000)]
    texts = [f"We met {name.title()} today." for name in made_up[::1000]]
    assert names(made_up, *texts) == [name.title() for name in made_up[::1000]]
