"""The manual's examples run, and its names exist."""

import ast
import doctest
import importlib
import operator
import re
import shlex
from pathlib import Path

import pytest

import gefl
from gefl import cli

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
        "docs/groups.md",
        "docs/labels-and-spans.md",
    ],
)
def test_examples(page):
    source = "\n".join(re.findall(r"```pycon\n(.*?)```", PAGES[HOME / page], re.DOTALL))
    results = doctest.DocTestRunner().run(
        doctest.DocTestParser().get_doctest(source, {}, page, page, 0)
    )
    assert results.attempted and not results.failed


def is_printed(start, printed):
    """Whether a line starts so. Another processor may move a figure by a hundredth of itself."""
    number = r"(\d{1,3}(?:,\d{3})+|\d+(?:\.\d+)?)"
    parts = re.split(number, start)
    figures = [float(part.replace(",", "")) for part in parts[1::2]]
    found = re.finditer("^" + number.join(map(re.escape, parts[::2])), printed, re.MULTILINE)
    candidates = ([float(x.replace(",", "")) for x in match.groups()] for match in found)
    return any(candidate == pytest.approx(figures, rel=0.01) for candidate in candidates)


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
            printed = "".join(capsys.readouterr())
            for line in shown.splitlines():
                assert is_printed(line.partition("...")[0], printed), line
    assert "95% interval" in Path("report.html").read_text("utf-8")


def test_links_lead_somewhere():
    targets = [
        page.parent / link
        for page, text in PAGES.items()
        for link in re.findall(r"\]\(([\w./-]+)[)#]", text)
    ]
    assert targets and not [target for target in targets if not target.exists()]


def test_the_reference_has_every_option_and_no_other(capsys):
    tables = PAGES[HOME / "docs/reference.md"].partition("## Python")[0]
    for name in set(re.findall(r"`gefl (\w+)", tables)):
        with pytest.raises(SystemExit):
            cli.main([name, "--help"])
    options = set(re.findall(r"--[a-z][\w-]+", capsys.readouterr().out)) - {"--help"}
    assert len(options) > 25 and options == set(re.findall(r"--[a-z][\w-]+", tables))


def test_the_map_of_the_paper_names_real_functions():
    table = PAGES[HOME / "README.md"].partition("| Section")[2].partition("\n\n")[0]
    names = re.findall(r"`([\w.]+)`", table)
    assert names and all(
        hasattr(gefl.kernels if "." in name else gefl, name.split(".")[-1]) for name in names
    )


def test_the_map_has_every_module_and_each_imports_only_from_those_above_it():
    table = PAGES[HOME / "README.md"].partition("| Module")[2].partition("\n\n")[0]
    rows = re.findall(r"^\| `(\w+)\.py` \|(.*)", table, re.MULTILINE)
    order = [name for name, _ in rows]
    assert sorted(order) == sorted(path.stem for path in HOME.glob("gefl/*.py"))
    for i, (name, about) in enumerate(rows):
        tree = ast.parse((HOME / f"gefl/{name}.py").read_text("utf-8"))
        for node in (node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)):
            names = {alias.name for alias in node.names}
            if node.level:
                assert ({node.module} if node.module else names) <= {"datasets", *order[:i]}, name
            elif node.module.startswith("gefl"):  # an editor would look for a module in gefl.py
                assert node.module == "gefl" and not names & {*order}, name
        for function in re.findall(r"`([\w.]+)`", about):
            assert operator.attrgetter(function)(importlib.import_module(f"gefl.{name}"))
