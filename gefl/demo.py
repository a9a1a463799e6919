"""A corpus that every install has: SciPy's docstrings, whose true class is their subpackage."""

import importlib
import re
import sys
import warnings

from .text import WORD_LISTS
from .wordlists import read_words

__all__ = ["WORDS", "docstrings"]

WORDS = read_words(WORD_LISTS / "demo.txt")


def docstrings() -> tuple[list[str], list[str]]:
    """The texts and their subpackages. Examples and `scipy.…` paths name those, and are cut."""
    if sys.flags.optimize > 1:
        cause = "the demo reads SciPy's docstrings, which python -OO strips"
        raise ValueError(f"{cause}: run it without -OO, and unset PYTHONOPTIMIZE")
    found = {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # deprecated names warn when they are touched
        for name in WORDS:
            module = importlib.import_module(f"scipy.{name}")
            for member in sorted(module.__all__):
                thing = getattr(module, member)
                text = re.split(r"\n\s*Examples\n\s*---", thing.__doc__ or "")[0]
                if callable(thing) and len(text) > 100:
                    found[re.sub(r"scipy\.\w+", " ", text)] = name
    return list(found), list(found.values())
