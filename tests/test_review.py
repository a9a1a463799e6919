"""gefl review: its server, and its page in Chromium. The checker is simulated."""

import csv
import http.client
import json
import random
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import openpyxl
import pytest
from conftest import rows
from test_wordlists import FORMS

from gefl import checking, cli, files, review, wordlists
from gefl.benchmarks.in_the_browser import browser, chromium, served

HOME = Path(__file__).parents[1]
FILES = "docs.csv --words words.txt --checked checked.csv"
WORDS = "Hockey: puck, goalie\nbaseball: pitcher, inning\ngolf: putt, birdie\n"


def write_docs(*table):
    with open("docs.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(table)


def checked():
    return rows(Path("checked.csv").read_text("utf-8-sig"))


@pytest.fixture
def serve(sports, tmp_path, monkeypatch):
    """Starts gefl review in a folder that has docs.csv and words.txt."""
    monkeypatch.chdir(tmp_path)
    dated = ((text, "ab"[i % 2], f"2015-0{i % 4 + 1}-15") for i, text in enumerate(sports[0]))
    write_docs(("text", "team", "date"), *dated)
    Path("words.txt").write_text(WORDS)
    with ExitStack() as stack:
        yield lambda line=FILES: stack.enter_context(served(*line.split()))


# The server


def ask(address, name="", body=None, path=None, **headers):
    url = urlsplit(address)
    connection = http.client.HTTPConnection(url.hostname, url.port, timeout=60)
    method, sent = ("GET", None) if body is None else ("POST", json.dumps(body))
    connection.request(method, url.path + name if path is None else path, sent, headers)
    with connection.getresponse() as response:
        return response.status, response.headers, response.read()


def test_only_the_page_with_its_token_is_answered(serve):
    address, _ = serve()
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+/[\w-]{40,}/", address)
    status, headers, _ = ask(address)
    assert status == 200 and "default-src 'self'" in headers["Content-Security-Policy"]
    url = urlsplit(address)
    assert ask(address, "status", {}, Origin=f"http://{url.netloc}")[0] == 200
    for body in None, {}:
        for path in "/", "/status", f"/x{url.path[1:]}status", "/%E9/", f"{url.path[:-2]}/":
            assert ask(address, path=path, body=body)[0] == 403
        for header in {"Host": f"example.com:{url.port}"}, {"Origin": "http://example.com"}:
            assert ask(address, "status", body, **header)[0] == 403
        assert ask(address, "status", body, Origin="null")[0] == 403
    for name in "review.py", "../docs.csv", "docs.csv", str(Path("docs.csv").resolve()), "status":
        assert ask(address, name)[0] == 404
    assert ask(address, "__init__", {})[0] == ask(address, "review.js", {})[0] == 404
    for size in review.MAX_REQUEST + 1, -1, "9" * 5000:
        assert ask(address, "write", {}, **{"Content-Length": str(size)})[0] == 413
    assert serve()[0].split("/")[-2] != address.split("/")[-2]


def test_a_request_cannot_name_a_file_or_write_over_a_change(serve):
    address, _ = serve()

    def call(request, /, **values):
        return json.loads(ask(address, request, values)[2])

    seen, _ = call("status")["result"]["versions"]
    Path("words.txt").write_text(mine := WORDS + "# mine\n")
    assert "changed elsewhere" in call("write", which=0, text="a: b", seen=seen)["error"]
    flags = {"output": "stolen.csv", "docs": "words.txt", "has_words": True}
    done = call("run", command="suggest", name="../x.csv", is_quick=1, is_held=0, flags=flags)
    assert b"word,class" in ask(address, done["result"])[2]
    assert "error" in call("run", command="label", name="", is_quick=1, is_held=0, flags={})
    assert Path("words.txt").read_text() == mine
    assert sorted(path.name for path in Path().iterdir()) == ["docs.csv", "words.txt"]


@pytest.mark.parametrize(
    "line, message",
    [
        (f"{FILES} --spans", "cannot show spans"),
        ("docs.csv --words words.txt", "as in gefl review docs.csv --words"),
        ("--words words.txt --checked c.csv", "for the demo, none"),
        (f"{FILES} -o checked.csv", "a file of its own"),
        (". --words ../words.txt --checked c.csv", "outside any folder of documents"),
        ("docs.csv --words words.txt --checked docs.csv", "a file of its own"),
        ("- --words words.txt --checked c.csv", "name three files"),
        ("docs.csv --words words.txt --checked c.xlsx", "add --checked answers.csv"),
        ("docs.csv --words words.txt --checked no/c.csv", "cannot write no/c.csv"),
        ("lost.csv --words words.txt --checked c.csv", "lost.csv: No such file"),
        ("docs.csv --words bad.txt --checked c.csv", "bad.txt, line 2"),
        (f"{FILES} -o words.txt", "would overwrite an input"),
    ],
)
def test_what_cannot_be_reviewed_is_told_at_once(serve, capsys, monkeypatch, line, message):
    monkeypatch.setattr(review, "ThreadingTCPServer", None)  # so that a miss fails, and serves not
    Path("bad.txt").write_text("a: b\nc: d*e\n")
    assert cli.main(["review", *line.split(), "--no-browser"]) == 1
    out, err = capsys.readouterr()
    assert message in err and not out


# The page


@pytest.fixture(scope="module")
def chrome():
    if not chromium():
        pytest.skip("there is no Chromium, or no Playwright")
    with browser() as opened:
        yield opened


@pytest.fixture
def visit(chrome):
    """Opens a tab. No script may fail, break the policy, or ask for anything from outside."""
    faults = []

    def visit(address, view="classes", width=1200):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
        page.on("request", lambda one: one.url.startswith(address) or faults.append(one.url))
        page.goto(f"{address}#{view}")
        page.wait_for_selector("main h2")
        return page

    with chrome.new_context() as context:
        context.set_default_timeout(30_000)  # the first fit may compile the kernels
        yield visit
    assert not faults


def shown(page):
    return page.inner_text(".question .text")


def press(page, keys, then="Enter"):
    """Answers by keyboard, and waits for the next question."""
    before = page.get_attribute(".question .text", "data-key")
    page.keyboard.type(keys)
    if then:
        page.keyboard.press(then)
    page.wait_for_selector(f'.question .text:not([data-key="{before}"]), .empty .primary')


def in_dialog(page, opener, **fields):
    page.get_by_role("button", name=opener, exact=True).click()
    for name, value in fields.items():
        page.fill(f"dialog [name={name}]", value)
    page.click("dialog .primary")


def test_from_a_spreadsheet_to_checked_shares(serve, visit, sports, capsys):
    Path("words.txt").unlink()
    truth = dict(zip(*sports, strict=True))
    page = visit(serve(f"{FILES} --by date:month")[0])

    # Classes
    page.wait_for_selector("text=No classes yet")
    in_dialog(page, "Add a class", name="Hockey", words="puck, goalie")
    count = sum("puck" in text for text in sports[0])
    page.click(f".chip:has-text('puck {count}')")
    page.wait_for_selector(".examples mark")
    assert page.locator(".examples mark").all_inner_texts() == ["puck"] * 4
    in_dialog(page, "Add a class", name="baseball", words="pitcher, inning, bat, hommer")
    page.wait_for_selector(".warnings >> text=near spellings: homer")
    page.click(".chip.idle")
    in_dialog(page, "Change this word", word="homer")
    page.wait_for_selector(".warnings", state="detached")
    page.click(".themes li:has(b :text-matches('putt|tee|bogey')) button")
    page.wait_for_selector(".card >> nth=2 >> .size .bar")
    in_dialog(page, f"Rename {page.inner_text('.card >> nth=2 >> h3')}", name="golf")
    page.wait_for_selector("[data-key=golf] .size .bar")
    offered = page.inner_text("[data-key=Hockey] .offer >> nth=0")
    page.get_by_role("button", name=f"Add {offered}", exact=True).click()
    page.wait_for_selector(f"[data-key=Hockey] .chip:not(.offer):has-text('{offered}')")
    words = wordlists.read_words("words.txt")
    assert list(words) == ["Hockey", "baseball", "golf"]
    assert words["Hockey"] == ["puck", "goalie", offered] and words["baseball"][-1] == "homer"

    # Check: first at random, as gefl sample draws, and with no hint
    page.click("nav >> text=Check")
    first = shown(page)
    press(page, "", "ArrowRight")
    assert [(row["text"], row["label"]) for row in checked()] == [(first, "")]
    press(page, "", "ArrowLeft")
    assert shown(page) == first and not checked()
    for n in range(1, 101):
        assert re.fullmatch(r"A random document\s+id \d+\.\s*", page.inner_text(".question .note"))
        press(page, truth[shown(page)][:3])
        assert len(checked()) == n  # on disk before the next is shown
    assert [int(row["id"]) - 1 for row in checked()] == checking.sample(sports[0], 100)
    fits = []
    page.on(
        "request", lambda one: '"train"' in (one.post_data or "") and fits.append(len(checked()))
    )
    for _ in range(52):
        page.wait_for_selector(".kind >> text=doubtful")
        press(page, str(list(words).index(truth[shown(page)]) + 1), then=None)
    page.wait_for_selector("text=round 2 of 4, 2 of 50")
    while max(fits, default=0) < 150:  # the model learns between rounds
        page.wait_for_event("requestfinished", lambda one: one.url.endswith("/run"))
    assert [row["chosen"] for row in checked()] == [""] * 100 + ["as doubtful"] * 52
    assert all(row["label"] == truth[row["text"]] for row in checked())

    page.fill("[aria-label='Search earlier answers']", first)
    page.click("button:text-is('Change')")
    page.keyboard.press("+")
    page.fill("dialog [name=name]", "chess")
    page.keyboard.press("Enter")
    page.wait_for_selector(".rows .label >> text=chess")
    assert checked()[0]["label"] == "chess" and len(checked()) == 152

    # Results: the commands that it shows give its numbers and its files
    page.click("nav >> text=Results")
    page.wait_for_selector("#groups tbody")
    outputs = []
    for line in page.inner_text("pre").splitlines():
        assert cli.main(shlex.split(line)[1:]) == 0
        outputs.append(capsys.readouterr())
    _, overall, by_month, _, _ = outputs

    def figures(row):
        return [float(x) for x in re.findall(r"([\d.]+)%", row.inner_text())]

    assert overall.err.splitlines()[-1] in page.inner_text(".lead")  # the accuracy
    for row in rows(overall.out):
        columns = [100 * float(row[name]) for name in ("share", "low", "high", "predicted")]
        on_page = figures(page.locator("[aria-label=Shares] tr", has_text=row["class"]))
        assert on_page[:4] == pytest.approx(columns, abs=0.051)
    page.select_option("#groups select >> nth=2", "golf")
    for row in (row for row in rows(by_month.out) if row["class"] == "golf"):
        columns = [100 * float(row[name]) for name in ("share", "low", "high")]
        on_page = figures(page.locator("#groups tr", has_text=row["date"]))
        assert on_page == pytest.approx(columns, abs=0.051)
    for name in "labels.csv", "report.html", "model.npz":
        with page.expect_download() as download:
            page.get_by_title(f"Download {name}").click()
        assert Path(download.value.path()).read_bytes() == Path(name).read_bytes()

    page.select_option("#groups select >> nth=0", "team")
    page.wait_for_selector("#groups tbody th >> text=/^b$/")
    page.click("[aria-label=Shares] >> text=golf")
    page.fill("#documents input", "CADDIE")
    labels = rows(Path("labels.csv").read_text())
    count = sum(row["label"] == "golf" and "caddie" in row["text"] for row in labels)
    page.wait_for_selector(f"#documents >> text={count} documents, the surest first")


def edit(page, *change):
    """Changes the list as the page's buttons do, and gives any refusal."""
    script = """async (change) => {
      const { edit, state, sync } = await import("./review-state.js");
      await sync();
      return (await edit(...change)) ? "" : state.problems.get("write");
    }"""
    return page.evaluate(script, change)


def test_a_list_keeps_its_comments_its_order_and_its_format(serve, visit):
    page, path = visit(serve()[0]), Path("words.txt")
    before = "\ufeff# mine\r\nb: b, play off,  play  # why\r\n\r\na:\r\nc: x ; y\r\nb: z\r\n"
    for change, old, new in [
        (("a", "", "power play"), "a:", "a: power play"),
        (("b", "", "冰球"), "b: z", "b: z, 冰球"),
        (("d", "", ""), "b: z\r\n", "b: z\r\nd:\r\n"),
        (("b", "play", ""), "play off,  play  #", "play off  #"),
        (("b", "b", "bat*"), "b: b,", "b: bat*,"),
        (("b", "z", ""), "b: z\r\n", ""),
        (("c", "x", ""), "c: x ; y", "c: y"),
        (("b", None, "$&"), "b:", "$&:"),
        (("c", None, ""), "c: x ; y\r\n", ""),
    ]:
        path.write_bytes(before.encode())
        assert not edit(page, *change)
        assert path.read_bytes() == before.replace(old, new).encode()
    path.write_bytes(before.encode())
    assert "cannot read the word" in edit(page, "a", "", "pu*ck")
    assert "name cannot hold" in edit(page, "a", None, "x: y")
    assert path.read_bytes() == before.encode()

    path.write_text(table := "My list\n\nclass;word;note\nb;b;the b\nb;x;kept\na;y;\n")
    assert not edit(page, "b", None, "c") and not edit(page, "a", "", "z")
    assert path.read_text() == table.replace("\nb;", "\nc;") + "a;z;\n"
    path.write_text(liwc := "%\n1\ta\n2\tb\n%\nx\t1\ny\t2\n")
    assert "cannot add to this format" in edit(page, "a", "x", "") and path.read_text() == liwc


def test_any_changes_to_a_list_in_any_format_are_made_or_refused(serve, visit):
    page, chance, n_made = visit(serve()[0]), random.Random(0), 0
    for text in FORMS:
        Path("words.txt").write_bytes(text.encode())
        for step in range(6):
            words, before = wordlists.read_words("words.txt"), Path("words.txt").read_bytes()
            name, new = chance.choice(list(words)), f"new{step}"
            word = chance.choice(["", "", None, *words[name]])
            new = chance.choice([new, ""]) if word else new
            if edit(page, name, word, new):
                assert Path("words.txt").read_bytes() == before
                continue
            n_made += 1
            if word is None:
                words[new] = words.pop(name)
            else:
                words[name] = [one for one in [*words[name], new] if one and one != word]
            found = wordlists.read_words("words.txt")
            assert {y.lower(): sorted(own) for y, own in found.items()} == {
                y.lower(): sorted(own) for y, own in words.items()
            }
    assert n_made > 0.8 * 6 * len(FORMS)


def test_a_workbook_of_words_is_used_and_never_written(serve, visit):
    files.write_table("w.xlsx", [[("word", "class"), ("puck", "Hockey"), ("putt", "golf")]])
    before = Path("w.xlsx").read_bytes()
    page = visit(serve("docs.csv --words w.xlsx --checked checked.csv")[0])
    page.wait_for_selector(".size .bar")
    assert "copy its words to a text file" in edit(page, "golf", "", "tee")
    assert Path("w.xlsx").read_bytes() == before


def test_a_sample_from_the_command_is_filled_in_as_a_spreadsheet_saved_it(serve, visit, sports):
    a, b, c = sports[0][:3]
    files.write_table("old.xlsx", [[("id", "text", "label"), (6, sports[0][5], "golf")]])
    top = f'My checks;\r\n\r\nID;Text;Label\r\n1;"{a}";hockey;a "note"\r\n'
    Path("checked.csv").write_bytes(f"{top}2;{b};\r\n3;{c};".encode())
    page = visit(serve(FILES.replace("--checked", "--checked old.xlsx --checked"))[0], "check")
    assert shown(page) == b
    press(page, "2", then=None)
    press(page, "3", then=None)
    filled = f"{top}2;{b};baseball\r\n3;{c};golf"
    assert Path("checked.csv").read_bytes() == filled.encode()
    page.wait_for_selector("text=Random: 4 of 100")
    assert page.locator(".rows button:disabled").count() == 1

    page.click("text=Doubtful")
    page.wait_for_selector(".kind >> text=doubtful")
    text = shown(page)
    press(page, "1", then=None)
    page.click("nav >> text=Classes")
    in_dialog(page, "Rename Hockey", name="ice hockey")
    page.wait_for_selector("[data-key='ice hockey']")
    page.wait_for_selector("[data-key=Hockey]", state="detached")
    found = checking.read_checked("checked.csv", ["ice hockey", "baseball", "golf"])
    assert found == [(a, "ice hockey"), (b, "baseball"), (c, "golf"), (text, "ice hockey")]
    assert [isinstance(row, checking.Chosen) for row in found] == [False, False, False, True]
    assert 'a "note"' in Path("checked.csv").read_text()
    assert openpyxl.load_workbook("old.xlsx").active["C2"].value == "golf"


def test_a_doubtful_document_joins_the_sample_in_its_random_turn(serve, visit, sports):
    (at,) = checking.sample(sports[0], 1)
    Path("checked.csv").write_text(
        f"id,text,label,chosen\n{at + 1},{sports[0][at]},golf,as doubtful"
    )
    page = visit(serve()[0], "check")
    assert shown(page) == sports[0][at]
    press(page, "1", then=None)
    assert [(row["label"], row["chosen"]) for row in checked()] == [("Hockey", "")]


def test_a_doubtful_row_keeps_its_answer_on_a_skip_and_an_earlier_files_is_asked(
    serve, visit, sports
):
    one, two = (
        [at + 1, sports[0][at], "golf", "as doubtful"] for at in checking.sample(sports[0], 2)
    )
    files.write_table("old.csv", [[("id", "text", "label", "chosen"), one]])
    files.write_table("checked.csv", [[("id", "text", "label", "chosen"), two]])
    page = visit(serve(FILES.replace("--checked", "--checked old.csv --checked"))[0], "check")
    press(page, "1", then=None)
    press(page, "", "ArrowRight")
    said = [(row["text"], row["label"], row["chosen"]) for row in checked()]
    assert said == [(two[1], "golf", ""), (one[1], "Hockey", "")]


def test_answers_follow_a_renamed_merged_or_removed_class(serve, visit):
    Path("words.txt").write_text(f"{WORDS}2fa: code\n")
    page = visit(serve(f"{FILES} --catch-all other")[0], "check")
    page.dblclick(".choice >> text=golf", delay=100)
    press(page, "2fa")  # its digit is no key
    press(page, "1", then=None)
    press(page, "bas")
    assert [row["label"] for row in checked()] == ["golf", "2fa", "Hockey", "baseball"]
    texts = [row["text"] for row in checked()]

    page.click("nav >> text=Classes")
    in_dialog(page, "Rename baseball", name="ball")
    in_dialog(page, "Rename 2fa", name="OTHER")
    page.click("dialog button:text-is('Merge')")
    in_dialog(page, "Remove golf")
    page.wait_for_selector("[data-key=golf]", state="detached")
    assert Path("words.txt").read_text() == "Hockey: puck, goalie\nball: pitcher, inning\n"
    page.click("nav >> text=Check")
    page.reload()
    assert shown(page) == texts[0]
    press(page, "1", then=None)
    page.click("nav >> text=Classes")
    in_dialog(page, "Rename Hockey", name="ice")
    page.wait_for_selector("[data-key=ice]")
    page.click("nav >> text=Check")
    press(page, "", "ArrowLeft")
    assert [row["label"] for row in checked()] == ["other", "ice", "ball", ""]


def test_files_that_an_answer_would_harm(serve, visit):
    page, path = visit(serve(f"{FILES} --checked-encoding cp1252")[0]), Path("checked.csv")
    script = """async (name) => {
      const s = await import("./review-state.js");
      await s.sync();
      const after = { labels: ["golf"], doubtful: true };
      if (name) await s.replaceClass("Hockey", name, true);
      else await s.answer(s.state.collection.documents[0], undefined, after);
      return s.state.problems.get("write");
    }"""
    path.write_text('id, text, label\n900, "a puck, on ice", Hockey\n')
    assert not page.evaluate(script)
    assert checking.read_checked(path, ["Hockey", "golf"])[0] == ("a puck, on ice", "Hockey")
    before = path.read_bytes()
    assert "Save it as UTF-8" in page.evaluate(script, "冰球")
    assert path.read_bytes() == before and Path("words.txt").read_text() == WORDS
    path.write_text(both := "id,text,label1,label2\n900,a puck,Hockey,golf\n")
    assert "several checkers" in page.evaluate(script) and path.read_text() == both


def test_a_few_documents_come_to_an_end_and_new_files_suit_their_names(serve, visit):
    write_docs(("text",), ["a puck"], ["a putt"], ["a bat"])
    page = visit(serve("docs.csv --words w.json --checked c.tsv")[0])
    in_dialog(page, "Add a class", name="puck")
    in_dialog(page, "Add a class", name="putt")
    page.click("text=check some documents")
    press(page, "", "ArrowRight")
    press(page, "1", then=None)
    page.click("text=None of these")
    page.wait_for_selector("text=No document is left")
    assert json.loads(Path("w.json").read_text()) == {
        "puck": ["puck"],
        "putt": ["putt"],
        "other": [],
    }
    lines = Path("c.tsv").read_text("utf-8-sig").splitlines()
    assert [line.split("\t")[2] for line in lines] == ["label", "", "puck", "other"]


def test_a_second_tab_an_editor_a_full_disk_and_a_kill_lose_nothing(serve, visit):
    resource = pytest.importorskip("resource")
    address, process = serve()
    page, other = visit(address, "check"), visit(address, "check")
    first = shown(page)
    stale = ask(address, "status", {})[2]  # so that it learns of the answer only as it writes
    other.route("**/status", lambda route: route.fulfill(body=stale))
    other.route("**/write", lambda route: (other.unroute("**/status"), route.continue_()))
    press(page, "1", then=None)
    other.keyboard.press("2")
    other.wait_for_selector(".problem >> text=answered elsewhere")
    other.wait_for_selector(f".question .text:not(:text-is('{first}'))")
    assert [row["label"] for row in checked()] == ["Hockey"]
    other.close()

    Path("checked.csv").write_text(Path("checked.csv").read_text().replace("Hockey", "golf"))
    press(page, "2", then=None)
    page.keyboard.press("ArrowLeft")
    page.wait_for_selector("text=Random: 1 of 100")
    page.keyboard.press("ArrowLeft")  # the editor's answer is not this page's to undo
    page.wait_for_selector(".problem >> text=answered elsewhere")
    second = shown(page)
    page.reload()
    assert shown(page) == second and [row["label"] for row in checked()] == ["golf"]

    if hasattr(resource, "prlimit"):
        usual = resource.prlimit(process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (50, usual[1]))
        page.keyboard.press("2")
        page.wait_for_selector(".problem:has-text('Not saved')")
        assert shown(page) == second and len(checked()) == 1
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, usual)
    press(page, "2", then=None)

    third = shown(page)
    process.kill()
    page.wait_for_selector("text=gefl review has stopped")
    assert shown(visit(serve()[0], "check")) == third
    assert [row["label"] for row in checked()] == ["golf", "baseball"]


def test_a_failed_fit_leaves_the_last_good_model(serve, visit):
    page = visit(serve(f"{FILES} -o kept.npz")[0], "results")
    page.wait_for_selector("text=the model's own shares")
    shares, model = page.inner_text("table"), Path("kept.npz").read_bytes()
    Path("words.txt").write_text("a: aaaa\nb: bbbb\n")
    page.wait_for_selector(".problem:has-text('last good model'):has-text('none of the words')")
    assert page.inner_text("table") == shares and Path("kept.npz").read_bytes() == model
    Path("words.txt").write_text("a: puck\nnonsense\n")
    page.wait_for_selector(".problem >> text=words.txt, line 2")
    Path("words.txt").write_text("a: puck\nb: putt\n")
    page.wait_for_selector(".problem", state="detached")
    page.wait_for_selector("table >> text=/^b$/")


def test_a_job_that_failed_can_be_tried_again(serve, visit):
    page = visit(serve()[0], "check")
    Path("docs.csv").rename("moved.csv")
    page.click("nav >> text=Results")
    page.wait_for_selector("text=No results yet")
    Path("moved.csv").rename("docs.csv")
    page.click("text=Try again")
    page.wait_for_selector("#documents")


def test_users_text_stays_text(serve, visit):
    nasty = '=<img src=x onerror="document.title=1"> \u202e\x1b[2J </script>,\r"'
    write_docs(("text",), *([f"{nasty} {word} {i}"] for word in ("puck", "putt") for i in range(9)))
    Path("words.txt").write_text("<b>x</b>: puck, <i>\n=1+1: putt\n__proto__: img\n")
    page = visit(serve()[0])
    page.click(".chip >> text=puck")
    page.wait_for_selector(".examples mark")
    assert r"\u202e\x1b[2J" in page.inner_text(".examples")
    markup = page.locator("main :is(img, i, script), main h3 b, .choice b")
    assert not markup.count()
    page.click("nav >> text=Check")
    assert shown(page).startswith("=<img src=x") and not markup.count()
    press(page, "2", then=None)
    assert [checked()[0][name][:3] for name in ("text", "label")] == ["'=<", "'=1"]
    page.click("nav >> text=Results")
    page.wait_for_selector(".lead >> text=from 1 that")
    assert not markup.count() and page.title() != "1"


def test_several_labels(serve, visit):
    page = visit(serve(f"{FILES} --multi-label")[0], "check")
    press(page, "13")
    page.keyboard.type("bas\n")
    press(page, "")
    press(page, "1212")
    assert [row["label"] for row in checked()] == ["Hockey; golf", "baseball", "none"]
    page.click("nav >> text=Results")
    page.wait_for_selector(".lead >> text=from 3 that")
    assert "--multi-label" in page.inner_text("pre")


def test_many_classes_other_scripts_and_long_texts_in_a_narrow_window(serve, visit):
    names = [f"a class with a long name and the number {k}" for k in range(75)]
    words = {"كرة القدم": "هدف", "冰球": "守门员"}
    words |= {name: "w" + chr(97 + k % 26) * (2 + k // 26) for k, name in enumerate(names)}
    Path("words.txt").write_text("".join(f"{y}: {w}\n" for y, w in words.items()), "utf-8")
    rest = "x" * 300 + " and so on" * 1200
    texts = [f"سجل {word} 今天{word}很好 {rest}" for word in words.values()]
    write_docs(("text",), *zip(texts))
    page = visit(serve()[0], width=360)
    page.click(".chip >> text=守门员")
    assert page.inner_text(".examples mark").startswith("守门员")
    for view, ready in ("Classes", ".size .bar"), ("Check", ".choice"), ("Results", "#documents"):
        page.click(f"nav >> text={view}")
        page.wait_for_selector(ready)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        # What a screen reader is given has a name for every control.
        unnamed = r"(?m)- (button|link|textbox|searchbox|combobox|option|progressbar)( \[.*)?:?$"
        assert not re.search(unnamed, page.locator("body").aria_snapshot())
        if view == "Check":
            assert page.locator(".question .text:dir(rtl)").count() == 1
            page.keyboard.press("PageDown")
            assert page.evaluate("document.querySelector('.text').scrollTop") > 0
            press(page, "冰")
            press(page, "number 74")
    assert [row["label"] for row in checked()] == ["冰球", names[74]]
    assert {row["text"] for row in checked()} <= set(texts)


def test_a_large_file_opens_on_a_sample_and_says_so(serve, visit, sports, capsys):
    write_docs(("text",), *([f"{text} {i}"] for i in range(70) for text in sports[0]))
    page = visit(serve()[0], "check")
    assert "21,000 documents. This page works on a random sample of 20,000" in page.inner_text(
        "footer"
    )
    press(page, "1", then=None)
    page.click("nav >> text=Results")
    page.wait_for_selector(".lead >> text=Shares of 21,000 documents")
    train, shares, *_ = page.inner_text("pre").splitlines()
    assert "--sample 20000" in train
    assert cli.main(shlex.split(train)[1:]) == cli.main(shlex.split(shares)[1:]) == 0
    for row in rows(capsys.readouterr().out):
        on_page = page.inner_text(f"tr:has-text('{row['class']}') td >> nth=2")
        assert float(on_page.strip("%")) == pytest.approx(100 * float(row["predicted"]), abs=0.051)


def test_the_demo_needs_no_file(serve, visit):
    before = set(Path().iterdir())
    page = visit(serve("")[0])
    page.wait_for_selector("[data-key=linalg] .size .bar")
    page.click("nav >> text=Check")
    press(page, "1", then=None)
    assert "This is the demo" in page.inner_text("footer") and set(Path().iterdir()) == before


def test_the_benchmark_times_each_step(corpora, tmp_path):
    if not chromium():
        pytest.skip("there is no Chromium, or no Playwright")
    line = "reproduce.py review --quick --only osha-accidents --data"
    arguments = [*line.split(), corpora, "--json", tmp_path / "r.json"]
    subprocess.run([sys.executable, *arguments], check=True, cwd=HOME)
    records = json.loads((tmp_path / "r.json").read_text())
    timed = {record["method"] for record in records if record["metric"] == "seconds"}
    assert timed == {"word", "next", "next-during-fits", "word-with-checks"}
