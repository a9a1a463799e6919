"""The options of `reproduce.py`. Each is a field of `harness.Run`, which holds its default."""

import argparse

from gefl import harness

__all__: list[str] = []

Parser = argparse.ArgumentParser


def build_parser(description: str, experiments: list[str], datasets: list[str]) -> Parser:
    parser = Parser(description=description, argument_default=argparse.SUPPRESS)
    add = parser.add_argument
    add("experiments", nargs="*", default=[], metavar="EXPERIMENT", help=", ".join(experiments))
    text = "the folder of archives (default: $GEFL_DATA, or download to the cache)"
    add("--data", metavar="DIR", help=text)
    add("--only", nargs="+", choices=datasets, metavar="DATASET", help=", ".join(datasets))
    add("--splits", type=int, metavar="N", help="the number of random splits (the paper has 10)")
    add("--seed", type=int, help="the seed of the first split (default 0)")
    text = "a small version, whose figures do not compare with the texts'"
    add("--quick", action="store_true", help=text)
    text = "save a record for each printed score, as soon as it is known"
    add("--json", metavar="FILE", help=text)
    add("--figures", metavar="DIR", help="where plots go (default: here)")
    text = "schapire, reuters: the original word list, in place of our stand-in"
    add("--words", metavar="FILE", help=text)
    text = "table1, table2: add a column for the slides' method"
    add("--measurements", action="store_true", help=text)
    add("--log", metavar="FILE", help="user-study: draw Figure 1 from this log of gefl label")
    text = "user-study: labelled documents for --log (default: those that it names)"
    add("--docs", metavar="DOCS", help=text)
    add("--words-dir", metavar="DIR", help="few-words: a folder that has STM's word lists")
    return parser


def check(parser: Parser, run: harness.Run, chosen: list[str], experiments: list[str]) -> None:
    """Exit with the usage if the options do not go together."""
    if unknown := [name for name in chosen if name not in experiments]:
        parser.error(f"unknown experiment {unknown[0]!r}; choose from {', '.join(experiments)}")
    if run.seed < 0 or (run.splits is not None and run.splits < 1):
        parser.error("--splits must be at least 1, and --seed at least 0")
    if run.words and chosen not in (["schapire"], ["reuters"]):
        parser.error("--words goes with one experiment, schapire or reuters")
    if (run.log and chosen != ["user-study"]) or (run.docs and not run.log):
        parser.error("--log goes with the experiment user-study alone, and --docs with --log")
