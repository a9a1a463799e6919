"""The manual's examples run, and its names exist."""

import doctest
import re
import shlex
from pathlib import Path

import pytest

import gefl
from gefl import arguments, cli

HOME = Path(__file__).parents[1]
PAGES = {
    path: path.read_text("utf-8") for path in [HOME / "README.md", *sorted(HOME.glob("docs/*.md"))]
}


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/reference.md",
        "docs/measurements.md",
        "docs/checking.md",
        "docs/labels-and-spans.md",
    ],
)
def test_examples(page):
    source = "\n".join(re.findall(r"```pycon\n(.*?)```", PAGES[HOME / page], re.DOTALL))
    results = doctest.DocTestRunner().run(
        doctest.DocTestParser().get_doctest(source, {}, page, page, 0)
    )
    assert results.attempted and not results.failed


def test_the_tutorial_runs_and_prints_what_it_shows(corpora, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for kind, block in re.findall(
        r"```(\w+)\n(.*?)```", PAGES[HOME / "docs/tutorial.md"], re.DOTALL
    ):
        if kind == "python":
            exec(block, {})
        elif kind == "text":
            Path("words.txt").write_text(block)
        for command, shown in re.findall(r"\$ gefl (.*)\n([^$]*)", block):
            assert cli.main(shlex.split(command)) == 0
            printed = re.sub(r"[\d,.]*\d", "0", "".join(capsys.readouterr()))  # figures may drift
            for line in re.sub(r"[\d,.]*\d", "0", shown).splitlines():
                assert line.partition("...")[0] in printed
    assert "95% interval" in Path("report.html").read_text("utf-8")


def test_links_lead_somewhere():
    targets = [
        page.parent / link
        for page, text in PAGES.items()
        for link in re.findall(r"\]\(([\w./-]+)[)#]", text)
    ]
    assert targets and not [target for target in targets if not target.exists()]


def test_the_reference_has_every_option():
    source = "".join(Path(module.__file__).read_text("utf-8") for module in (arguments, cli))
    options = set(re.findall(r'"(--[\w-]+)"', source))
    assert options and not options - set(re.findall(r"--[\w-]+", PAGES[HOME / "docs/reference.md"]))


def test_the_map_of_the_paper_names_real_functions():
    table = PAGES[HOME / "README.md"].partition("| Section")[2].partition("\n\n")[0]
    names = re.findall(r"`([\w.]+)`", table)
    assert names and all(
        hasattr(gefl.kernels if "." in name else gefl, name.split(".")[-1]) for name in names
    )
