"""`reproduce.py review`: how long a person waits for the page of gefl review, in Chromium.

The page takes the time, from a key to the frame that shows its effect. The checker is simulated.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from gefl.files import write_table

from . import tasks
from .experiments import Run
from .scale import simulate
from .tasks import Task
from .timing import HOME, command, report

CHECKS, CHANGES = 300, 5
FILES = "docs.csv", "--words", "words.json", "--checked", "checked.csv"
# Presses Enter in a box that holds `typed`. It gives the seconds until the page has drawn the
# effect, and whether a model was being fitted at the key.
TIMED = """async ([selector, typed]) => {
  const { state } = await import("./review-state.js");
  const box = document.querySelector(selector);
  const asked = () => document.querySelector(".question .note, .empty .primary")?.textContent;
  const shown = () => (box.form ? state.model.of : asked());
  const [before, isFitting] = [shown(), state.work.includes("Learning")];
  box.value = typed;
  box.dispatchEvent(new Event("input"));
  const start = performance.now();
  if (box.form) box.form.requestSubmit();
  else box.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter", bubbles: true }));
  do {
    await new Promise(requestAnimationFrame);
    if (state.problems.size) throw new Error([...state.problems].join());
    if (performance.now() - start > 20_000) throw new Error("the page shows no effect");
  } while (shown() === before || !shown());
  return [(performance.now() - start) / 1000, isFitting];
}"""


def review(run: Run) -> None:
    if not chromium():
        return run.say("There is no browser: install Chromium, and pip install '.[dev]'")
    with browser() as opened:
        for name, task in tasks.everyday(run, [*tasks.COLLECTIONS, "banking77"]):
            run.say(f"{name}: {len(task.texts):,} texts in {len(task.words)} classes")
            with tempfile.TemporaryDirectory() as folder:
                _loop(run, task, opened, Path(folder))
        for _, task in tasks.everyday(run, ["stackoverflow"]):
            with tempfile.TemporaryDirectory() as folder:
                _large(run, task, opened.new_page(), Path(folder))


def _loop(run: Run, task: Task, opened: Any, folder: Path) -> None:
    """Changes words, checks documents, and changes words again. The peer is `gefl train`."""
    write_table(f"{folder}/docs.csv", [[["text"], *zip(task.texts)]], verbatim=True)
    (folder / "words.json").write_text(json.dumps(task.words))
    train = "train", folder / "docs.csv", "--words", folder / "words.json", "-o", folder / "model"
    with served(*FILES, cwd=folder) as (address, _), opened.new_page() as page:
        _report(run, task, "word", _changes(page, address), command(*train)[0])
        page.goto(f"{address}#check")
        n_checks = 20 if run.quick else CHECKS
        times = np.array([_answer(page, task) for _ in range(n_checks)])
        _report(run, task, "next", times[:, 0])
        # The results in a second tab make the server fit again and again, with all the folds.
        other = opened.new_page()  # in a window of its own, or the first would draw no frames
        other.goto(f"{address}#results")
        other.wait_for_selector("#documents")
        page.click("text=Random")
        during = [_answer(page, task, pause=0.1)[0] for _ in range(n_checks // 6)]
        _report(run, task, "next-during-fits", [*during, *times[times[:, 1] > 0, 0]])
        other.close()
        peer = command(*train, "--checked", folder / "checked.csv")[0]
        _report(run, task, "word-with-checks", _changes(page, address), peer)


def _changes(page: Any, address: str) -> list[float]:
    """The seconds that each of some suggested words takes. Each follows the last at once."""
    page.goto(f"{address}#classes")
    page.wait_for_selector(".size .bar")
    page.wait_for_selector("aside .offer")
    page.wait_for_selector(".work", state="detached")
    words = page.locator("aside .offer").all_inner_texts()[:CHANGES]
    return [page.evaluate(TIMED, [".card form input", word])[0] for word in words]


def _answer(page: Any, task: Task, pause: float = 0) -> list[float]:
    time.sleep(pause)
    row = int(page.inner_text(".question .note bdi")) - 1
    return page.evaluate(TIMED, ["#find", str(task.labels[row])])


def _report(run: Run, task: Task, step: str, times: Any, peer: float | None = None) -> None:
    report(run, task.name, step, float(np.median(times)), peer, slowest=round(max(times), 3))


def _large(run: Run, task: Task, page: Any, folder: Path) -> None:
    """The seconds from the command to each view. The peer is `gefl train` on as large a sample."""
    size = 30_000 if run.quick else 1_000_000
    run.say(f"{size:,} simulated titles, each from two real ones")
    simulate(task, size, folder / "docs.csv")
    (folder / "words.json").write_text(json.dumps(task.words))
    words = "--words", folder / "words.json", "--sample", 20_000
    peer, _, _ = command("train", folder / "docs.csv", *words, "-o", folder / "model")
    start = time.perf_counter()
    with served(*FILES, cwd=folder) as (address, _):
        report(run, "simulated", "address", time.perf_counter() - start)
        page.set_default_timeout(300_000)
        page.goto(address)
        page.wait_for_selector("progress" if run.quick else "progress[value]")
        page.wait_for_selector("footer >> text=random sample of 20,000")
        report(run, "simulated", "open", time.perf_counter() - start)
        page.wait_for_selector(".size .bar")
        report(run, "simulated", "sizes", time.perf_counter() - start, peer)
        task = task._replace(name="simulated")
        _report(run, task, "word", _changes(page, address), peer)
        page.goto(f"{address}#check")
        page.wait_for_selector("#find")
        # Any labels will do, since only the time counts.
        _report(run, task, "next", [page.evaluate(TIMED, ["#find", y])[0] for y in task.words])
        start = time.perf_counter()
        page.goto(f"{address}#results")
        page.wait_for_selector("#documents")
        report(run, "simulated", "results", time.perf_counter() - start)


# The page and its browser, which the tests use too


def chromium() -> str | None:
    """The browser's program, if Playwright is there to drive it."""
    names = os.environ.get("GEFL_CHROMIUM", ""), "chromium", "chromium-browser", "google-chrome"
    return next(filter(None, map(shutil.which, names)), None) if find_spec("playwright") else None


@contextmanager
def browser() -> Iterator[Any]:
    from playwright.sync_api import sync_playwright

    offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium(), args=offline)


@contextmanager
def served(*arguments: Any, **how: Any) -> Iterator[tuple[str, subprocess.Popen[str]]]:
    """Runs `gefl review` in a process of its own. Yields the page's address, and the process."""
    line = [sys.executable, "-m", "gefl.cli", "review", *map(str, arguments), "--no-browser"]
    how.setdefault("stderr", subprocess.DEVNULL)
    how["env"] = os.environ | {"PYTHONPATH": str(HOME)}
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True, **how) as process:
        try:
            if not (address := process.stdout and process.stdout.readline().strip()):
                raise ValueError("gefl review did not start")
            yield address, process
        finally:
            process.terminate()
