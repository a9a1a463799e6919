"""Word lists in other tools' formats: JSON, YAML and LIWC's."""

import json
import re
import warnings
from typing import Any

from gefl import extras
from gefl.entries import MAX_WORDS, NUMBER, class_key, entries_of, with_strength
from gefl.wordtables import Pairs

__all__: list[str] = []

MAX_YAML = 1_000_000  # characters; PyYAML reads about as many in a few seconds
_AS_YAML = "write a class and its words, as in 'hockey: [puck]'"


def from_json(text: str) -> Pairs:
    try:
        # Pairs, not a dict, in which the last of two equal keys would win in silence.
        pairs = json.loads(text, object_pairs_hook=tuple)
    except json.JSONDecodeError as error:
        problem = f"line {error.lineno}: not valid JSON ({error.msg})"
        rules = "JSON takes straight double quotes, no comments, and no comma after the last item"
        raise ValueError(f"{problem}; {rules}") from None
    if not isinstance(pairs, tuple):
        raise ValueError('line 1: write JSON as {"hockey": ["puck"], "baseball": ["bat"]}')
    for name, listed in pairs:
        if listed and isinstance(listed, tuple):
            yield from ((0, name, entries_of(dict([pair]))) for pair in listed)
        else:
            yield 0, name, entries_of(listed or [])


def from_yaml(text: str) -> Pairs:
    """As quanteda writes it. Only the tree is built, so `no` and `404` stay words, and no tag
    runs."""
    yaml = extras.load("yaml", "files", "YAML")
    if len(text) > MAX_YAML:
        raise ValueError(f"line 1: the limit for YAML is {MAX_YAML:,} characters; use fewer words")
    try:
        root = yaml.compose(text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        line = error.problem_mark.line + 1 if hasattr(error, "problem_mark") else 1
        cause = getattr(error, "problem", "a control character")
        problem = f"line {line}: not valid YAML ({cause})"
        raise ValueError(f"{problem}; put a word that starts with * or # in quotes") from None
    homes: dict[str, tuple[str, ...]] = {}
    pending: list[tuple[tuple[str, ...], Any, bool]] = [((), root, False)] if root else []
    for _ in range(5 * MAX_WORDS):  # aliases can make a small file stand for any number of nodes
        if not pending:
            return
        path, node, is_item = pending.pop()
        line = node.start_mark.line + 1
        if len(path) > 20 or len(pending) > 5 * MAX_WORDS:
            break
        if node.id == "mapping" and not (path and _has_strengths(node)):
            if is_item and len(node.value) > 1:  # `- name: hockey`, then `words: [puck]`
                raise ValueError(f"line {line}: a list of records is not read; {_AS_YAML}")
            pending += [((*path, _name(key)), value, False) for key, value in node.value[::-1]]
        elif not path and node.id == "scalar":
            raise ValueError(f"line {line}: {_AS_YAML}")
        elif node.id == "sequence" and node.value:
            pending += [(path, item, True) for item in node.value[::-1]]
        elif path:
            if homes.setdefault(class_key(path[-1]), path[:-1]) != path[:-1]:
                twice = f"{path[-1]!r} is named under two headings, and is read as one class"
                warnings.warn(f"{twice}: rename one to keep them apart", stacklevel=2)
            yield line, path[-1], _yaml_entries(node, is_item)
    raise ValueError(f"line 1: with its aliases, it has more than the limit of {MAX_WORDS:,} words")


def _name(key: Any) -> str:
    if key.id != "scalar":
        raise ValueError(f"line {key.start_mark.line + 1}: a class needs a plain name")
    return key.value


def _has_strengths(mapping: Any) -> bool:
    values = [value for _, value in mapping.value]
    return all(
        value.id == "scalar" and re.fullmatch(f"-?{NUMBER}", value.value) for value in values
    )


def _yaml_entries(node: Any, is_item: bool) -> Any:
    if node.id == "mapping":
        return [with_strength(_name(word), strength.value) for word, strength in node.value]
    if not node.value or (node.value in ("~", "null") and not is_item):
        return []
    return [node.value] if is_item else node.value


def from_liwc(text: str) -> Pairs:
    """Between two lines of %, each class's number and name. Then each word and its numbers."""
    names: dict[int, str] = {}
    marks = 0
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if line == "%":
            marks += 1
        elif marks == 1 and (match := re.fullmatch(r"(\d+)\s+(.+?)(\s+\(.*\))?", line)):
            names[int(match[1])] = match[2]
            yield number, match[2], []
        elif line:
            word, _, rest = line.partition("\t") if "\t" in line else _first_word(line)
            if not rest or not all(n.isdecimal() and int(n) in names for n in rest.split()):
                expected = "expected a word, then numbers of the classes that the file begins with"
                raise ValueError(f"line {number}: {expected}; LIWC's conditions are not read")
            literal = f'"{word}"' if re.search(r"^-|[:^]", word) else word  # as in emoticons
            yield from ((number, names[int(n)], [literal]) for n in rest.split())


def _first_word(line: str) -> tuple[str, str, str]:
    word = re.sub(r"(?: \d+)+$", "", " ".join(line.split())[:1000])
    return word, " ", " ".join(line.split())[len(word) :]
