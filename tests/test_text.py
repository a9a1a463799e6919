import re
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gefl.constraints import parse_entry
from gefl.text import Reader, cut, letter_tokens


def matches(words, texts, **options):
    listed = [parse_entry(word).word for word in words]
    return Reader(listed, **options).read(texts).matches.toarray().T.tolist()


def tokens(text):
    reading = Reader().read([text])
    counts = zip(reading.tokens, reading.counts.toarray()[0], strict=True)
    return sorted(token for token, count in counts if token for _ in range(int(count)))


@pytest.mark.parametrize(
    "word, yes, no",
    [
        ("c++", ["I like C++."], "plain c, or c+"),
        ("401k", ["my 401K plan"], "my 1401k plan"),
        ("covid-19", ["(COVID-19)", "covid 19"], "covid-199"),
        (
            "power play",
            ["a Power\nplay", "power-play", "power\u2011play", "power_play"],
            "power, play",
        ),
        ("sign_up", ["sign up", "Sign\u2013up"], "sign--up"),
        ("O-", ["type O- blood"], "type O blood"),
        ("goalie*", ["two Goalies", "goalie"], "exgoalie"),
        ("*ball", ["netball", "a ball"], "ballet"),
        ("*bahn*", ["Autobahnen"], "bah n"),
        ("late* *train", ["latest subtrain"], "late night train"),
        ("café", [unicodedata.normalize("NFD", "CAFÉ noir")], "cafe"),
        ("किताब", ["यह किताब।"], "क त ब"),
        ("足球赛", ["我看足球赛了"], "我看篮球赛了"),
        ("late", ["\u231b\ufe0flate again"], "plate"),
        ("\u2600\ufe0f", ["\u2600", "so\u2600\ufe0f"], "\u2601\ufe0f"),
        ("WHO", ["the WHO says", "WHO's rule"], "who says, Who"),
        ("NATO", ["nato", "Nato"], "senator"),
        ("ışık", ["IŞIK", "Işık"], "aşık"),
        ("İzmir", ["izmir", "İZMİR'de"], "izmirli"),
        ("كتاب", ["كِتَابٌ", "كتـــاب"], "كاتب"),
        ("M&S", ["at M&amp;S", "M&#38;S"], "M and S"),
        ("won", ["we won", "won's"], "it won't, it won\u2019t"),
        ("can't", ["I can\u2019t", "I cant"], "I can"),
        ("dont", ["I don't"], "I don"),
        ("\u0643\u064a\u0641", ["\u06a9\u06cc\u0641"], "\u06a9\u0641"),
        ("table", ["<td>a table</td>", "chair < table > stool"], '<TABLE class="table">a</table>'),
        ("refund", ["cost<budget so refund = 0 -> sad", "a <script> refund (x) </b>"], "<refund/>"),
        ("count", ["<td nowrap>count"], "<script>for (i<count;;) {}</script><!-- <b>count -->"),
        ("*n't", ["it isn't", "I dont", "don\xb4t"], "an important payment"),
        ("color", ["<b>color</b>"], "<style>p { color: red }</style><!-- color -->"),
        ("nbsp", ["an nbsp"], "a&nbsp;b &lt;p title=nbsp&gt;"),
        ("vector", ["a List<Vector>"], "<vector/>"),
    ],
)
@pytest.mark.parametrize("paper", [False, True])
def test_users_words_match_where_they_should(word, yes, no, paper):
    assert matches([word], [*yes, no], paper=paper) == [[1] * len(yes) + [0]]


def test_text_inside_a_longer_word_belongs_to_it():
    assert matches(["电话", "电话卡"], ["电话卡", "电话"]) == [[0, 1], [1, 0]]
    words, text = ["card", "gift card", "card*", "card fee"], ["a gift card fee, a card"]
    assert matches(words, text) == [[1], [1], [1], [1]]


def test_an_acronym_also_stands_in_a_phrase():
    assert matches(["IT", "it desk"], ["IT desk", "IT", "it"]) == [[0, 1, 0], [1, 0, 0]]


def test_a_phrase_does_not_run_from_one_text_into_the_next():
    assert matches(["a b", "won"], ["a", "b won", "'t"]) == [[0, 0, 0], [0, 1, 0]]


@settings(max_examples=200)
@given(
    st.lists(st.from_regex(r"\*?[ab]{1,2}\*?", fullmatch=True), min_size=1, max_size=2),
    st.lists(st.text("ab ,", max_size=12), max_size=4),
)
def test_the_matcher_agrees_with_a_regular_expression(parts, texts):
    pattern = " +".join(parts).replace("*", "[ab]*")
    expected = [len(re.findall(rf"(?<![ab])(?={pattern}(?![ab]))", text)) for text in texts]
    assert matches([" ".join(parts)], texts) == [expected]


@given(
    st.text("abé1 ,-足球\u0301", max_size=20).filter(
        lambda text: not re.search("[足球] +[足球]", text)
    )
)
def test_the_kernel_cuts_as_plain_python_does(text):
    assert tokens(text) == sorted(letter_tokens(text, digits=True))


def test_many_distinct_pieces_in_several_batches():
    texts = [f"w{i} w{i // 2}" for i in range(400_000)]
    ids, starts, distinct = cut(texts)  # 6 million characters, so in two batches
    assert [distinct[j] for j in ids] == " ".join(texts).split()
    assert len(distinct) == 400_000 and starts.tolist() == list(range(0, 800_001, 2))


@given(st.text())
def test_unicode_form_changes_nothing(text):
    assert tokens(unicodedata.normalize("NFD", text)) == tokens(unicodedata.normalize("NFC", text))
