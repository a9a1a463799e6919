"""Shares by group and period, their differences, and their part of the report."""

import csv
import datetime
import re
from html.parser import HTMLParser
from itertools import count, repeat
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from conftest import fill, rows
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from gefl import checking, estimates, groups, report
from gefl.answers import Filed
from gefl.classifier import TextClassifier
from gefl.documents import Document
from gefl.groups import Estimate, Group

SHARES = "shares m.npz clubs.csv --checked filled.csv"


@pytest.fixture
def clubs(command, sports):
    """clubs.csv, in which North has all the hockey and no golf, and a filled sample of it."""
    start = datetime.date(2015, 1, 1)
    with open("clubs.csv", "w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["text", "Club", "date"])
        for i, (text, label) in enumerate(zip(*sports, strict=True)):
            is_north = label == "Hockey" or (label == "baseball" and i % 2)
            table.writerow([text, "North" if is_north else "South", start + datetime.timedelta(i)])
    command("sample m.npz clubs.csv -n 80 -o check.csv")
    fill(sports, "check.csv", "filled.csv")
    return command


@pytest.fixture
def model(sports, words):
    return TextClassifier(words).fit(sports[0])


def pairs(sports, places):
    return [(sports[0][i], sports[1][i]) for i in places]


# The estimate


def simulated(random, sizes, n_classes=3):
    """Groups with their own shares, and a model that is blind to the first class in group 0."""
    of = np.repeat(np.arange(len(sizes)), sizes)
    chances = random.dirichlet(np.ones(n_classes) * 3, len(sizes))
    truth = random.multinomial(1, chances[of]).astype(float)
    seen = np.where((of == 0)[:, None] & (truth[:, :1] > 0), np.roll(truth, 1, axis=1), truth)
    x = np.exp(2 * seen + random.normal(size=truth.shape))
    return 1.0 * (of == np.arange(len(sizes))[:, None]), truth, x / x.sum(axis=1, keepdims=True)


def by_group(members, truth, x, checked):
    totals, of_checked = members @ [np.ones(x.shape), x], sparse.csr_array(members[:, checked])
    return estimates.by_group(truth[checked], x[checked], True, of_checked, totals)


def test_intervals_hold_even_where_the_model_goes_wrong_and_beat_both_rivals():
    random = np.random.default_rng(0)
    members, truth, x = simulated(random, [400, 900, 300, 150, 60, 20, 700])
    true, sizes = members @ truth, members.sum(axis=1, keepdims=True)
    holds, ours, own = [], [], []
    for _ in range(150):
        checked = random.choice(len(x), 200, replace=False)
        counts, low, high = by_group(members, truth, x, checked)
        holds.append((low <= true) & (true <= high))
        ours.append(abs(counts - true) / sizes)
        seen = members[:, checked] @ truth[checked] + 1e-9
        own.append(abs(seen / seen.sum(axis=1, keepdims=True) - true / sizes))
    pivot = abs(members @ np.eye(3)[x.argmax(axis=1)] - true) / sizes
    assert np.mean(holds) > 0.94 and np.mean(holds, axis=0)[0].min() > 0.88
    assert np.mean(ours) < 0.9 * min(np.mean(own), pivot.mean())


def test_the_prediction_counts_for_less_as_the_groups_errors_differ_more():
    random, members = np.random.default_rng(0), np.eye(50).repeat(40, axis=1)
    worths = []
    for spread in 0, 0.2, 0.5:
        errors = random.normal(size=(2000, 5)) + members.T @ random.normal(0, spread, (50, 5))
        worths.append(estimates._worth(errors, members @ errors, np.full((50, 1), 40)))
    assert worths[0] > 100 and worths[1:] == pytest.approx([1 + 1 / 0.2**2, 1 + 1 / 0.5**2], 0.3)


def test_the_prediction_is_the_two_regressions_by_their_dense_formulas():
    _, truth, x = simulated(np.random.default_rng(1), [30, 10])
    t, d = truth[:30] - truth[:30].mean(axis=0), x - x[:30].mean(axis=0)
    beta = (((t * d[:30]).sum(axis=0) + 0.25) / ((d[:30] ** 2).sum(axis=0) + 0.25)).clip(0, 1)
    weights = np.linalg.solve(d[:30].T @ d[:30] + 4 * np.eye(3), d[:30].T @ (t - beta * d[:30]))
    expected = truth[:30].mean(axis=0) + beta * d[30:] + d[30:] @ weights
    np.testing.assert_allclose(estimates._predicted(truth[:30], x)[30:], expected)


@given(st.lists(st.integers(1, 40), min_size=1, max_size=6), st.floats(0, 1), st.integers(0, 99))
def test_a_group_has_whole_documents_and_keeps_those_that_were_checked(sizes, part, seed):
    random = np.random.default_rng(seed)
    members, truth, x = simulated(random, sizes)
    checked = random.permutation(len(x))[: max(round(part * len(x)), 1)]
    counts, low, high = by_group(members, truth, x, checked)
    known = members[:, checked] @ truth[checked]
    unchecked = np.array(sizes)[:, None] - known.sum(axis=1, keepdims=True)
    assert counts.sum(axis=1).tolist() == sizes and not (counts % 1).any()
    assert ((known <= low) & (low <= counts) & (counts <= high) & (high <= known + unchecked)).all()


def test_a_group_with_no_check_has_a_share_and_a_wide_interval(sports, model):
    found = checking.shares(model, sports[0], pairs(sports, range(90)), "a" * 200 + "b" * 100)
    checked, unchecked = (found.groups[name].classes["golf"] for name in "ab")
    assert (found.groups["b"].documents, found.groups["b"].checked) == (100, 0)
    assert unchecked.share == pytest.approx(1 / 3, abs=0.03)
    assert checked.high - checked.low < 0.15 < 0.5 < unchecked.high - unchecked.low


def test_groups_change_no_other_figure_and_batches_change_none(sports, model):
    checked, of = pairs(sports, range(60)), [i % 7 for i in range(300)]
    plain, found = (checking.shares(model, sports[0], checked, own) for own in (None, of))
    assert plain == found and not plain.groups and list(found.groups) == list(range(7))
    padded = (text + " " * 40_000 for text in sports[0])
    assert checking.shares(model, padded, checked, iter(of)).groups == found.groups


def test_two_groups_may_hold_one_text(sports, model):
    texts, of = [*sports[0], *["no comment"] * 40], [*"a" * 320, *"b" * 20]
    answers = [*[(301 + i, "golf") for i in range(20)], *[(321 + i, "Hockey") for i in range(20)]]
    checked = [(Filed.of("no comment", id=str(id)), label) for id, label in answers]
    with pytest.warns(UserWarning, match="no random sample"):
        b = checking.shares(model, texts, checked, of).groups["b"]
    assert b.checked == 20 and b.classes["Hockey"][:3] == (1, 1, 1)
    with pytest.warns(UserWarning, match="count in part for each: each needs its document's `id`"):
        assert (
            checking.shares(model, texts, [("no comment", "golf")], of).groups["b"].checked == 0.5
        )


def test_a_learnt_sample_does_not_flatter_the_groups(sports, words):
    texts, of = sports[0], [i % 2 for i in range(300)]
    noise = np.random.default_rng(0).choice(list(words), 300)
    checked = list(zip(texts[:100], noise, strict=False))
    for folds in 0, 5:
        with pytest.warns(UserWarning):
            learnt = TextClassifier(words, folds=folds).fit(texts, checked=checked)
            golf = checking.shares(learnt, texts, checked, of).groups[0].classes["golf"]
        _, low, high = estimates.wilson(75 * golf.share, 75)  # 50 checks of 150 documents
        assert golf.high - golf.low > 0.9 * (high - low)


def test_several_labels_need_not_sum_to_one(sports, words):
    texts = [f"{one} {other}" for one, other in zip(sports[0][::3], sports[0][2::3], strict=True)]
    texts += sports[0][1::3]
    truth = [["Hockey", "golf"]] * 100 + [["baseball"]] * 100
    fitted = TextClassifier(words, multi_label=True).fit(texts)
    checked = list(zip(texts, truth, strict=True))[::3]
    both = checking.shares(fitted, texts, checked, [i // 100 for i in range(200)]).groups[0]
    assert [round(own.share) for own in both.classes.values()] == [1, 0, 1]


# Differences


def group(hits, size, documents=10_000):
    return Group({"y": Estimate(*estimates.wilson(hits, size), 0)}, documents, size)


def test_a_difference_is_newcombes():
    # The first example in Newcombe, Statistics in Medicine 17, 1998, by his method 10
    assert group(56, 70).minus(group(48, 80))["y"] == pytest.approx((0.2, 0.0524, 0.3339), abs=1e-4)


def test_only_differences_that_chance_cannot_explain_are_claimed():
    assert groups.clear_differences({"a": group(20, 200), "b": group(70, 200)}) == [("y", "b", "a")]
    assert not groups.clear_differences({"a": group(20, 200), groups.UNKNOWN: group(70, 200)})
    certain = {y: Group({"y": Estimate(y, y, y, y)}, 2, 2) for y in (0, 1)}  # but of two documents
    assert not groups.clear_differences(certain)
    draws = np.random.default_rng(0).binomial(50, 0.3, (100, 60))
    alike = ({g: group(hits, 50) for g, hits in enumerate(draw)} for draw in draws)
    assert sum(bool(groups.clear_differences(own)) for own in alike) <= 8


# Which group a text is in


def periods(values, unit="day", day_first=None):
    found = [Document("", "", None, [("When", value)]) for value in values]
    return [name for (name,) in groups.by_columns(found, [f"when:{unit}"], day_first, "docs.csv")]


@pytest.mark.parametrize(
    "value",
    [
        *("2015-02-24", "2015-02-24T23:59:01.5+05:30", "2015-02-24 11:35:52 -0800", "20150224"),
        *("2015/2/24", "24.02.2015", "2/24/15 3:05 PM", "24-Feb-15", "February 24th, 2015"),
        *("Tue, 24 Feb 2015 11:35:52 GMT", "Tue Feb 24 11:35:52 +0000 2015", "2015年2月24日"),
        *("24/Feb/2015:11:35:52 +0000", "20150224T113552Z", "Feb 24 2015 11:35:52 GMT+0100 (CET)"),
        "2/24/2015 11:35 a.m. ET",
    ],
)
def test_the_usual_spellings_of_a_date(value):
    names = [periods([value], unit)[0] for unit in ("year", "quarter", "month", "week", "day")]
    assert names == ["2015", "2015-Q1", "2015-02", "2015-W09", "2015-02-24"]


@given(st.dates(datetime.date(1970, 1, 1), datetime.date(2060, 1, 1)), st.booleans())
def test_a_date_is_read_back_and_its_periods_lie_near_it(day, day_first):
    written = day.strftime("%d/%m/%y" if day_first else "%m-%d-%Y")
    assert periods([written, day.strftime("%d %B %Y")], "day", day_first) == [day.isoformat()] * 2
    assert periods([written], "week", day_first) == ["{}-W{:02}".format(*day.isocalendar())]
    for unit, days in ("year", 366), ("quarter", 95), ("month", 31), ("week", 14), ("day", 0):
        assert abs(groups.day_of(periods([written], unit, day_first)[0]) - day.toordinal()) <= days


def test_day_and_month_are_never_guessed():
    assert periods(["03/04/2015", "13/04/2015"], "month") == ["2015-04"] * 2
    assert periods(["03/04/2015", "03/13/2015"], "month") == ["2015-03"] * 2
    assert periods(["03/04/2015"], "year") == ["2015"]
    for values in ["03/04/2015", "2015-01-20"], ["13/04/2015"] * 20_000 + ["04/13/2015"]:
        with pytest.raises(ValueError, match="docs.csv.*swapped.*--day-first or --month-first"):
            periods(values, "month")


def test_what_is_no_date_has_no_period():
    with pytest.warns(UserWarning, match="column 'when', 'n/a' tells no day"):
        found = periods(["", "n/a", "2015-02-30", "42059", "2015-02", "9999-12-31", "9" * 5000])
    assert set(found) == {""}
    with pytest.warns(UserWarning, match="'2015' tells no quarter"):
        assert periods(["2015-02", "Feb 2015", "2015"], "quarter") == ["2015-Q1", "2015-Q1", ""]
    with pytest.warns(UserWarning, match="'03/17/2015' tells no day"):
        assert periods(["03/17/2015"], day_first=True) == [""]


def test_a_month_after_a_time_is_no_zone_and_a_short_year_is_said_to_be_last():
    assert periods(["10:30 Oct 5, 2015", "3:05 PM Sept 4 2015"]) == ["2015-10-05", "2015-09-04"]
    with pytest.warns(UserWarning, match="year last"):
        assert periods(["15-02-24"]) == ["2024-02-15"]


def test_names_are_merged_and_ordered_and_blanks_are_a_group(sports, model):
    of = ["Week 10", " week  10", "Week 9", None, float("nan"), ""] * 50
    with pytest.warns(UserWarning, match="150 documents have a blank or unreadable value"):
        found = checking.shares(model, sports[0], pairs(sports, range(60)), of).groups
    sizes = [(name, own.documents) for name, own in found.items()]
    assert sizes == [("Week 9", 50), ("Week 10", 100), ("(unknown)", 150)]
    of = np.array([["Delta", "2015"], ["DELTA", "2016"]] * 150, object)
    found = checking.shares(model, sports[0], pairs(sports, range(60)), of).groups
    assert list(found) == [("Delta", "2015"), ("Delta", "2016")]


def test_too_many_groups_are_refused_before_the_end_and_so_are_too_few_values(sports, model):
    checked = pairs(sports, range(30))
    with pytest.raises(ValueError, match="over 1,000 groups"):
        checking.shares(model, repeat("puck"), checked, count())
    for n in 299, 301:
        with pytest.raises(ValueError, match="one value for each text"):
            checking.shares(model, sports[0], checked, ["a"] * n)


# The commands


def test_a_row_for_each_group_and_class(clubs):
    found = rows(clubs(f"{SHARES} --by Club").out)
    assert [*found[0]] == ["Club", "class", *Estimate._fields, "documents", "checked"]
    assert [row["Club"] for row in found] == ["North"] * 3 + ["South"] * 3
    assert (
        float(found[0]["low"]) < 2 / 3 < float(found[0]["high"]) and found[0]["class"] == "Hockey"
    )
    assert sum(int(row["checked"]) for row in found[::3]) == 80
    clubs(f"{SHARES} --by club --by date:quarter -o out.xlsx")
    header, first, *others = openpyxl.load_workbook("out.xlsx").active.values
    assert header[:3] == ("club", "date", "class") and first[:3] == ("North", "2015-Q1", "Hockey")
    assert isinstance(first[3], float) and len(others) == 2 * 4 * 3 - 1


def test_a_workbooks_dates(clubs):
    book = openpyxl.Workbook()
    book.active.append(["text", "date"])
    for row in rows(Path("clubs.csv").read_text()):
        book.active.append([row["text"], datetime.date.fromisoformat(row["date"])])
    book.save("clubs.xlsx")
    line = f"{SHARES} --by date:month"
    assert clubs(line.replace("clubs.csv", "clubs.xlsx")) == clubs(line)


def test_two_groups_are_compared(clubs):
    hockey, _, golf = rows(clubs(f"{SHARES} --by club --compare north South").out)
    assert 0 < float(hockey["low"]) < 2 / 3 < float(hockey["high"]) and float(golf["high"]) < 0
    out, err = clubs(f"{SHARES} --by date:month --compare 2015-01 2015-02")
    assert all(float(row["low"]) < 0 < float(row["high"]) for row in rows(out))
    assert "by chance" in err


@pytest.mark.parametrize(
    "options, message",
    [
        ("--by team", r"clubs.csv: no column is named 'team'.*'Club'"),
        ("--by date:decade", "add :year, :quarter"),
        ("--compare North South", "give their column with --by"),
        ("--by club --compare North East", "no group 'East'.*'South'"),
        ("--by club -o filled.csv", "overwrite an input"),
    ],
)
def test_mistakes_are_named(clubs, options, message):
    assert re.search(message, clubs(f"{SHARES} {options}", 1).err)


# The report


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags += [tag, *(name for name, _ in attributes)]

    def handle_data(self, data):
        self.text += data


def test_the_report_claims_what_the_intervals_support(clubs):
    clubs("report m.npz clubs.csv --checked filled.csv --by club -o clubs.html")
    clubs("report m.npz clubs.csv --checked filled.csv --by date:month -o months.html")
    clubs("report m.npz clubs.csv --by club -o unchecked.html")
    names = "clubs", "months", "unchecked"
    bars, lines, unchecked = (Page(Path(f"{name}.html").read_text("utf-8")) for name in names)
    assert "Hockey has a larger share in North" in bars.text and "polyline" not in bars.tags
    assert "baseball has a larger" not in bars.text
    assert "larger share" not in lines.text + unchecked.text and "South" in unchecked.text
    assert lines.tags.count("polyline") == lines.tags.count("polygon") == 3
    assert all(f"2015-{month:02}" in lines.text for month in range(1, 11))


def test_a_groups_name_stays_text(sports, model):
    names = '"><script src=x>', "${title}", "<!-- if checked -->{0}"
    page = Page(report.page(model, sports[0], pairs(sports, range(60)), groups=names * 100))
    assert not {"script", "src", "link", "img"} & {*page.tags}
    assert all(name in page.text for name in names)


def test_a_groups_name_is_no_formula(clubs):
    Path("clubs.csv").write_text(Path("clubs.csv").read_text().replace("North", "=1+1"))
    assert rows(clubs(f"{SHARES} --by club").out)[0]["club"] == "'=1+1"


def test_a_column_named_class_keeps_its_own_heading(clubs):
    Path("clubs.csv").write_text(Path("clubs.csv").read_text().replace("Club", "class"))
    first = rows(clubs(f"{SHARES} --by class").out)[0]
    assert (first["input_class"], first["class"]) == ("North", "Hockey")


def test_the_scale_reaches_the_smallest_periods_peak_and_pandas_dates_are_periods(sports, model):
    days = pd.Timestamp("2015-01-01") + pd.to_timedelta(np.arange(300) // 3, "D")
    page = report.page(model, [*sports[0], "puck"], groups=[*days, pd.Timestamp("2016-01-01")])
    assert set(re.findall(r'viewBox="-.02 (\S+)', page)) == {"-1.0"}
