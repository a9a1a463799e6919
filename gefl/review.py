"""`gefl review`: a server on this machine for one page, review.html.

The page stands in for the editor and the spreadsheet. It edits the word list and the checked file,
which hold all that the user has said, and it has the commands run on them.
"""

import json
import os
import secrets
import shutil
import sys
import tempfile
import threading
import warnings
import webbrowser
from collections import defaultdict
from contextlib import redirect_stderr
from http.server import BaseHTTPRequestHandler
from itertools import count, permutations
from pathlib import Path
from socketserver import ThreadingTCPServer
from typing import Any

from . import checking, commands, demo, files, report, wordlists
from .answers import Labels, id_of, text_keys
from .classifier import TextClassifier
from .commands import Options, predict, sample, shares, suggest, train, write_report
from .constraints import entries_of, parse_entry
from .documents import Document, read_documents
from .files import InputError
from .text import WORD_LISTS, Reader, batches, without_markup

SAMPLE, CHARACTERS = 20_000, 50_000_000  # the most that the page holds of the documents
MAX_REQUEST = 20_000_000  # bytes. The largest request has a whole checked file
COMMANDS = {run.__name__: run for run in (train, predict, sample, shares, suggest, write_report)}
# The commands' options that the page may set. None names a file, and an unset one is None.
FLAGS = """by classes compare count doubtful explain folds keep_columns min_confidence
    probabilities sample suggest table themes threshold verbatim width"""
TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
LOCKS = defaultdict[files.PathLike, threading.Lock](threading.Lock)  # of the files being written
POLICY = "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'"


def serve(options: Options) -> None:
    with tempfile.TemporaryDirectory(prefix="gefl-") as folder:
        review, token = Review(options, Path(folder)), secrets.token_urlsafe()
        server: Any = ThreadingTCPServer(("127.0.0.1", 0), Handler)
        vars(server).update(review=review, token=token, said=Said(), daemon_threads=True)
        server.handle_error = lambda *_: None  # a closed tab is no error
        print(address := f"http://127.0.0.1:{server.server_address[1]}/{token}/", flush=True)
        files.say("The page is at that address until you press Ctrl-C. It saves as you go.")
        sys.setswitchinterval(0.0002)  # or each step of saving an answer would wait 5 ms for a fit
        if not options.no_browser:
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        with server, redirect_stderr(server.said):
            server.serve_forever()


class Review:
    """What the page may ask. Each public method is a request, and gives what JSON can hold."""

    def __init__(self, options: Options, folder: Path) -> None:
        if options.spans:
            raise ValueError("gefl review cannot show spans: use gefl train --spans and predict")
        options.is_demo = not (options.docs or options.words or options.checked)
        if options.is_demo:
            options.docs, options.checked = f"{folder}/scipy.csv", [f"{folder}/checked.csv"]
            options.words = shutil.copyfile(WORD_LISTS / "demo.txt", f"{folder}/words.txt")
            files.write_table(options.docs, [[["text"], *zip(demo.docstrings()[0])]], verbatim=True)
        if options.docs in (None, "-") or not options.words or not options.checked:
            line = "gefl review docs.csv --words words.txt --checked checked.csv"
            raise ValueError(f"name three files, as in {line}; or for the demo, none")
        paths = filter(None, [options.docs, options.words, *options.checked, options.output])
        if any(Path(a).is_relative_to(b) for a, b in permutations(map(os.path.realpath, paths), 2)):
            raise ValueError("give each option a file of its own, outside any folder of documents")
        if files.writable(options.checked[-1]).suffix.lower() not in (".csv", ".tsv"):
            remedy = "add --checked answers.csv after it, and new answers go there"
            raise InputError("answers are written only as CSV", remedy, options.checked[-1])
        next(commands.docs_of(options))
        if options.classes:
            commands.start_word_list(Path(options.words), options)
        self.options, self.folder, self.drawn = options, folder, list[tuple[Document, int]]()
        encodings = options.words_encoding, options.checked_encoding
        self.editable = list(zip([options.words, options.checked[-1]], encodings, strict=True))
        self.models = Path(options.output or folder / "model.npz"), folder / "quick.npz"
        page = (path for path in Path(__file__).parent.glob("review*") if path.suffix in TYPES)
        self.served = {path.name: path for path in page}  # and later, the commands' outputs
        self.read()  # so that a file's faults are told before the page opens

    def status(self) -> Any:
        paths = self.options.words, *self.options.checked
        return {"versions": list(map(files.version, paths)), "progress": Said.progress}

    def read(self) -> Any:
        """The word list and all checked rows as gefl reads them, and both files' raw texts."""
        options, listed, rows = self.options, self.words(), []
        names = [*dict(listed["words"]), *filter(None, [options.catch_all])]
        known = Labels(names, options.multi_label)
        how = {"encoding": options.checked_encoding, "sheet": options.checked_sheet}
        how["label_column"] = next(iter(options.checked_label_column), None)
        for path in filter(files.contents, options.checked):
            for row in read_documents(path, filled=True, **how):
                label = checking.label_of(row, known)
                labels = [known.classes[y] for y in known.numbers(label)] if label else None
                said = {"labels": labels, "doubtful": checking.is_doubtful(row), "path": path}
                rows.append(_shown(row) | said | {"columns": row.columns, "id": id_of(row.text)})
        texts = [files.contents(path).decode(codec, "replace") for path, codec in self.editable]
        return listed | {"rows": rows, "texts": texts}

    def words(self, trial: str | None = None) -> Any:
        """The word list, whole and line by line; or what it would be, with a `trial` text."""
        path, how = self.options.words, (self.options.words_encoding, self.options.words_sheet)
        if trial is not None:
            path = self.folder / f"{secrets.token_hex()}{Path(path).suffix}"
            path.write_text(trial, how[0], newline="")
        pairs = wordlists.pairs_in(path, *how) if files.contents(path) else []
        lines = [(number, name, entries_of(listed)) for number, name, listed in pairs]
        words = wordlists.read_words(path, *how) if lines else {}
        return {"lines": lines, "words": [*words.items()]}

    def with_word(self, text: str, word: str, name: str) -> str:
        return wordlists.with_word(text, word, name, self.options.words)

    def write(self, which: int, text: str, seen: str) -> str:
        """Replaces the word list (0) or checked file (1), if unchanged. Gives its new version."""
        path, encoding = self.editable[which]
        with LOCKS[path], files.sole_writer(path), files.replacing(path, seen) as unfinished:
            unfinished.write_text(text, encoding, newline="")
            return files.version(unfinished)

    def collection(self) -> Any:
        """The documents that the page holds, in `gefl sample`'s order, each with its row number."""
        if not self.drawn:
            counter = count()
            rows = (row for row in commands.docs_of(self.options) if row.text.strip())
            drawn = checking.drawn(zip(rows, counter, strict=False), SAMPLE, self.options.seed)
            self.total = next(counter)
            self.drawn = next(batches(drawn, SAMPLE, CHARACTERS, lambda pair: len(pair[0].text)))
        documents = [_shown(row) | {"number": number} for row, number in self.drawn]
        columns, options = [*dict(self.drawn[0][0].columns)], vars(self.options) | {"run": None}
        return {"documents": documents, "total": self.total, "columns": columns, "options": options}

    def run(self, command: str, name: str, is_quick: bool, is_held: bool, flags: Any) -> str:
        """Runs a command, perhaps on the held documents, and gives the name that its output has."""
        options = Options(**vars(self.options), exclude=[], model=self.models[is_quick])
        vars(options).update({flag: flags.get(flag) for flag in FLAGS.split()})
        options.checked = [path for path in options.checked if path in flags.get("checked", [])]
        options.words = options.words if flags.get("has_words", True) else None
        options.held = is_held and [row for row, _ in sorted(self.drawn, key=lambda pair: pair[1])]
        own = self.folder / f"{secrets.token_hex()}{Path(name).suffix}"
        options.output = str(output := options.model if command == "train" else own)
        with LOCKS[output]:  # or one tab's older model might be saved after another's newer
            COMMANDS[command](options)
        self.served[output.name] = output
        return output.name

    def summary(self, is_quick: bool, widths: list[float]) -> Any:
        """What a model says of its documents, and the checks that intervals of some widths take."""
        fitted = TextClassifier.load(self.models[is_quick])
        needed = [checking.sample_size(fitted, width, self.total) for width in widths]
        return fitted.model_.summary._asdict() | {"needed": needed}

    def matches(self, entries: list[str], n_examples: int) -> Any:
        """How many held documents have each entry, and some examples with the match marked."""
        words = [parse_entry(entry).word for entry in entries]
        texts = [row.text for row, _ in self.drawn]
        written = Reader(words).read(texts).written.sign()
        some = (without_markup(texts[i]) for i in written.nonzero()[0][:n_examples])
        examples = [list(report.marked(text, words, 50_000)) for text in some]
        return {"words": words, "counts": written.sum(axis=0).tolist(), "examples": examples}


def _shown(row: Document) -> dict[str, Any]:
    """A document for the page. Its key is the same in the collection and in a checked file."""
    return {"id": row.id, "text": files.cell_text(row.text), "key": str(text_keys([row.text])[0])}


class Said(threading.local):
    """Stands in for standard error: keeps each request's own text, and the latest progress line."""

    text = progress = ""

    def write(self, text: str) -> None:
        self.text += text
        if text.startswith("... "):
            Said.progress = text

    def flush(self) -> None: ...


class Handler(BaseHTTPRequestHandler):
    """GET has the files that `Review` serves by name, and POST calls its methods with JSON."""

    server: Any
    timeout = 30

    def do_GET(self) -> None:
        review, host = self.server.review, f"127.0.0.1:{self.server.server_address[1]}"
        token, _, name = self.path.removeprefix("/").partition("/")
        has_token = secrets.compare_digest(token.encode(), self.server.token.encode())
        origin, size = self.headers["Origin"], self.headers.get("Content-Length", "0")
        if not has_token or self.headers["Host"] != host or origin not in (None, f"http://{host}"):
            self.send_error(403, "Open the whole address that gefl review printed")
        elif not size.isdecimal() or float(size) > MAX_REQUEST:
            self.send_error(413)
        elif self.command == "GET" and (path := review.served.get(name or "review.html")):
            self._send(TYPES.get(path.suffix, "application/octet-stream"), path.read_bytes())
        elif self.command == "POST" and name in vars(Review) and not name.startswith("_"):
            warnings.simplefilter("always", UserWarning)  # since each request must hear its own
            try:
                reply = {"result": getattr(review, name)(**json.loads(self.rfile.read(int(size))))}
            except Exception as error:  # whatever fails, the files are whole and the page must hear
                reply = {"error": error.message() if isinstance(error, InputError) else str(error)}
            reply["said"] = self.server.said.text.splitlines()
            self._send("application/json", json.dumps(reply).encode())
        else:
            self.send_error(404)

    do_POST = do_GET

    def _send(self, kind: str, body: bytes) -> None:
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Security-Policy", f"{POLICY}; require-trusted-types-for 'script'")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        self.wfile.write(body)
