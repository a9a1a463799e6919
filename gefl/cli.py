"""The `gefl` command: its arguments, and how errors and warnings reach the user."""

import argparse
import csv
import errno
import gc
import io
import signal
import sys
import warnings
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

import gefl

from . import commands, documents, files, review
from .files import InputError, say

__all__ = ["main"]

DESCRIPTION = "Train a text classifier from a few labelled words and unlabelled documents."
Add = Any  # a parser's add_argument


def main(argv: list[str] | None = None) -> int:
    """Runs a command, and returns its exit status. The process's settings are left as they were."""
    options = _parser().parse_args(argv)
    with suppress(OSError), warnings.catch_warnings(), ExitStack() as afterwards:
        warnings.simplefilter("default", UserWarning)
        warnings.showwarning = lambda what, *_, **__: say(f"warning: {_shown(what, options)}")
        afterwards.callback(csv.field_size_limit, csv.field_size_limit())
        afterwards.callback(gc.set_threshold, *gc.get_threshold())
        gc.set_threshold(200_000)  # rows have no cycles, and searching them takes a third longer
        with suppress(ValueError):  # only the main thread may set a handler
            usual = signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # removes partial files
            afterwards.callback(signal.signal, signal.SIGTERM, usual)
        if isinstance(out := sys.stdout, io.TextIOWrapper):
            afterwards.callback(out.reconfigure, encoding=out.encoding, errors=out.errors)
            out.reconfigure(encoding="utf-8", errors="backslashreplace")
        return _run(options)
    return 1  # standard output could not be flushed


def _run(options: argparse.Namespace) -> int:
    try:
        commands.check_output(options)
        options.run(options)
        if options.output:
            files.mark_unedited(options.output)
        print(end="", flush=True)
    except OSError as error:
        # A closed pipe, as after `| head`, is EINVAL on Windows.
        if options.output or error.filename or error.errno not in (errno.EPIPE, errno.EINVAL):
            say(f"error: {f'{error.filename}: {error.strerror}' if error.filename else error}")
            return 1
        files.silence(sys.stdout)
    except (ValueError, MemoryError) as error:
        say(f"error: {_shown(error, options)}")
        return 1
    except KeyboardInterrupt:
        say("interrupted")
        return 130
    return 0


def _shown(error: Any, options: argparse.Namespace) -> str:
    """An error's or a warning's message, with the flag that would mend it, if there is one."""
    if isinstance(error, gefl.TooLarge | MemoryError):
        hint = "; --sample N trains on N documents" if options.command == "train" else ""
        return (str(error) or "out of memory: use fewer documents") + hint
    if not isinstance(error, InputError) or not error.option:
        return str(error)
    # Documents, word lists and checked files each have their own flags for a reader's option.
    given, path, (_, name, value) = vars(options), Path(error.path), error.option
    flag = f"{name.replace('_', '-')} {value}".strip()
    if error.path in [*given.get("checked", []), *given.get("exclude", [])]:
        return error.message(f"--checked-{flag}" if f"checked_{name}" in options else "")
    if given.get("words") and path == Path(options.words):
        return error.message(f"--words-{flag}" if f"words_{name}" in options else "")
    return error.message(f"--{flag}" if path.is_relative_to(options.docs) else "")


def _parser() -> argparse.ArgumentParser:
    main = argparse.ArgumentParser(prog="gefl", description=DESCRIPTION, epilog="Try gefl demo.")
    subparsers = main.add_subparsers(required=True, metavar="COMMAND", dest="command")

    def command(name: str, run: Any, about: str, *shared: Any) -> Add:
        parser = subparsers.add_parser(name, help=about, description=about, allow_abbrev=False)
        parser.set_defaults(run=run, output=None)
        for arguments in shared:
            arguments(parser.add_argument)
        return parser.add_argument

    command("demo", commands.run_demo, "train on SciPy's docstrings, from three words a class")

    about = "learn a model from documents and a word list"
    add = command("train", commands.train, about, _labeled, _words, _checked, _training)
    add("-o", "--output", required=True, metavar="MODEL", help="the .npz file to write")

    about = "write words, check labels and read the shares, in one page of the browser"
    shared = partial(_labeled, nargs="?"), _words, _checked, _training, _by
    add = command("review", review.serve, about, *shared)
    add("-o", "--output", metavar="MODEL", help="keep the results' model in this .npz file")
    add("--no-browser", action="store_true", help="only print the page's address")

    about = "label documents, as CSV"
    add = command("predict", commands.predict, about, _model, _documents, _table)
    add("--probabilities", action="store_true", help="add a column for each class")
    add("--explain", action="store_true", help="add the words behind each label")
    add("--keep-columns", action="store_true", help="add the input's own columns")
    add("--min-confidence", type=_chance, default=0, metavar="P", help="drop labels below it")
    add("--threshold", help="give that class from this probability on, as in spam=0.2", **_BY_CLASS)
    add("--table", action="store_true", help="of spans: a column for each field, not JSON Lines")

    about = "score a model against true labels, beside the keyword vote"
    add = command("evaluate", commands.evaluate, about, _model, _labeled)
    add("--recall", help="find the threshold for this recall, as in spam=0.9", **_BY_CLASS)

    about = "draw documents for a person to check"
    add = command("sample", commands.sample, about, _model, _documents, _table, _checked_form)
    add("-n", "--count", type=_natural, default=300, help="how many (default: 300)")
    add("--seed", type=_natural, default=0)
    add("--width", type=_width, metavar="W", help="in place of -n: enough for intervals so wide")
    add("--doubtful", action="store_true", help="not at random: those that will teach the most")
    add("--suggest", action="store_true", help="show the model's label, which sways the checker")
    add("--exclude", action="append", default=[], metavar="FILE", help="an earlier sample")

    about = "estimate each class's share, with an interval, from a checked sample"
    add = command("shares", commands.shares, about, _model, _documents, _table, _by)
    add("--compare", nargs=2, metavar="GROUP", help="write the first's shares less the second's")
    _checked(add, required=True)

    about = "write one page of HTML: shares, words and examples"
    add = command("report", commands.write_report, about, _model, _documents, _checked, _by)
    add("-o", "--output", required=True, metavar="FILE", help="the .html file to write")

    add = command("suggest", commands.suggest, "list words worth labelling", _documents, _words)
    add("-n", "--count", type=_natural, help="how many (default: 50 words, or 5 themes)")
    add("--themes", action="store_true", help="list like documents that the words do not cover")

    add = command("label", commands.label, "label words with one key each, in a terminal", _labeled)
    _words(add, required=True)
    add("--classes", default="", metavar="A,B", help="the classes, to start a new word list")
    add("--log", metavar="FILE", help="default: WORDS.log.jsonl")
    return main


def _training(add: Add) -> None:
    add("--classes", metavar="A,B", help="in place of --words: each name is its class's word")
    add("--encoder", metavar="NAME", help="a hub name or folder, as Xenova/all-MiniLM-L6-v2")
    add("--paper", action="store_true", help="use exactly the paper's recipe")
    add("--proportions", type=_proportions, metavar="SHARES", help="as in spam=0.1,ham=0.9")
    add("--catch-all", metavar="CLASS", help="a class for documents about none of the topics")
    add("--multi-label", action="store_true", help="give a document several classes, or none")
    add("--spans", action="store_true", help="find fields in each text; with --catch-all, names")
    add("--sample", type=_size, metavar="N", help="for a large file: train on N, drawn at random")
    add("--folds", type=_natural, default=5, metavar="N", help="to score --checked; 0 saves time")
    add("--use-labels", action="store_true", help="learn from the documents' labels too")


def _model(add: Add) -> None:
    add("model", metavar="MODEL", help="a file from gefl train")
    add("--encoder", metavar="NAME", help="only if the model's own encoder has moved")


def _checked(add: Add, required: bool = False) -> None:
    about = "a filled file from gefl sample; repeat it for several"
    add("--checked", action="append", default=[], required=required, metavar="FILE", help=about)
    about = "default: label; repeat it for several checkers"
    add("--checked-label-column", action="append", default=[], metavar="NAME", help=about)
    _checked_form(add)


def _checked_form(add: Add) -> None:
    add("--checked-encoding", default="utf-8", metavar="ENCODING", help="default: utf-8")
    add("--checked-sheet", metavar="NAME", help="default: the one with texts and labels")


def _by(add: Add) -> None:
    about = "of groups, or of dates with :year, :quarter, :month, :week or :day; repeatable"
    add("--by", action="append", default=[], metavar="COLUMN", help=about)
    add("--day-first", action="store_true", default=None, help="03/04/2015 is in April")
    add("--month-first", action="store_false", dest="day_first", default=None, help="or in March")


def _table(add: Add) -> None:
    add("-o", "--output", metavar="FILE", help=".csv, .xlsx, .jsonl or .parquet (default: print)")
    add("--verbatim", action="store_true", help="write texts untouched: not for a spreadsheet")


def _documents(add: Add, nargs: str | None = None) -> None:
    about = "a table, a file of lines, a folder, or - for standard input"
    add("docs", metavar="DOCS", nargs=nargs, help="default: the demo's texts" if nargs else about)
    add("--text-column", action="append", metavar="NAME", help="default: text; repeat it to join")
    add("--id-column", metavar="NAME", help="default: id, or else the row's number")
    add("--sheet", metavar="NAME", help="of a workbook that has several")
    add("--encoding", default="utf-8", help="of the documents (default: utf-8)")
    add("--format", choices=documents.FORMATS, help="default: by the file's name")


def _labeled(add: Add, nargs: str | None = None) -> None:
    _documents(add, nargs)
    add("--label-column", metavar="NAME", help="of true labels (default: label)")


def _words(add: Add, required: bool = False) -> None:
    add("--words", required=required, help="the word list: lines such as 'hockey: puck, goalie'")
    add("--words-encoding", default="utf-8", metavar="ENCODING", help="default: utf-8")
    add("--words-sheet", metavar="NAME", help="of a workbook that has several")
    add("--seed", type=_natural, default=0)


def _proportions(text: str) -> dict[str, float]:
    with suppress(ValueError):
        pairs = [part.rsplit("=", 1) for part in text.split(",") if part.strip()]
        shares = {name.strip(): _share(share) for name, share in pairs}
        if len(shares) == len(pairs) > 0:
            return shares
    raise argparse.ArgumentTypeError("name each class once, as in spam=0.1,ham=0.9")


def _of_class(text: str) -> tuple[str, float]:
    name, _, number = text.rpartition("=")
    return name.strip(), _positive(number)


def _share(text: str) -> float:
    return float(text.strip("% ")) / 100 if "%" in text else float(text)


def _number(fits: Any, wanted: str, read: Any = _share) -> Any:
    """An argument's type: a number for which `fits` is true."""

    def number(text: str) -> Any:
        with suppress(ValueError):
            if fits(value := read(text)):
                return value
        raise argparse.ArgumentTypeError(f"give {wanted}")

    return number


_chance = _number(lambda p: 0 <= p <= 1, "a number from 0 to 1, such as 0.7")
_positive = _number(lambda p: 0 < p <= 1, "a class and a share above 0, as in spam=0.9 or spam=90%")
_width = _number(lambda width: 0.001 <= width <= 1, "a width from 0.001 to 1, such as 0.05 or 5%")
_natural = _number(lambda n: n >= 0, "a whole number, 0 or more", int)
_size = _number(lambda n: n >= 1, "a number of documents in digits, such as 200000", int)
_BY_CLASS: Any = {"action": "append", "default": [], "type": _of_class, "metavar": "CLASS=P"}


if __name__ == "__main__":
    sys.exit(main())
