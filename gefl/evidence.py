"""How far each of the user's words speaks for each document.

The paper's I(x_k > 0) becomes a degree: 1 for the word as written, less for another form of it, and
for a phrase, more as the document has more of its words.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from gefl import Sparse, entries, spelling, terms, views

__all__: list[str] = []

FORM = 0.5  # the degree of another form; less in long texts, which have many by chance
ENOUGH = 0.2  # of an even class: a phrase that matches more needs little help from its words


class Evidence(NamedTuple):
    present: Sparse  # (n, K), from 0 to 1
    forms: dict[str, list[str]]  # those taken for each word, the commonest first
    parts: set[str]  # the words of the user's phrases


def gather(
    X: Sparse,
    words: list[str],
    told: entries.Constraints,
    written: Sparse,
    lexicon: spelling.Lexicon,
) -> Evidence:
    """`words` are the columns of X. `written` is the paper's I(x_k > 0)."""
    column = {word: j for j, word in enumerate(words)}
    parts = _parts(told)
    distinct = sorted({part for listed in parts for part in listed})
    occurs, (n, n_words) = X.sign(), X.shape
    sizes = np.bincount(X.indices, minlength=n_words)

    listed = set(told.words)
    forms = lexicon.forms(distinct)
    forms = [[j for j in found if sizes[j] and words[j] not in listed] for found in forms]
    itself = occurs @ terms.selection(distinct, column, n_words).T
    in_another_form = (occurs @ _rows_of(forms, n_words).T).sign()

    number = {part: p for p, part in enumerate(distinct)}
    numbered = [[number[part] for part in listed] for listed in parts]
    singles = _rows_of([found if len(found) == 1 else [] for found in numbered], len(distinct))
    phrases = _rows_of([found if len(found) > 1 else [] for found in numbered], len(distinct))
    by_form = FORM * (1 - 0.7 * views.length(X)) * in_another_form @ singles.T
    by_parts = _coverage(itself.maximum(0.9 * in_another_form), phrases)
    share = (written.sum(axis=0) + 0.01) * len(told.classes) / n
    by_parts = by_parts @ sparse.diags(1 / (1 + (share / ENOUGH) ** 2))

    taken = {}
    for word, found in zip(told.words, numbered, strict=True):
        others = forms[found[0]] if len(found) == 1 else []
        taken[word] = [words[j] for j in sorted(others, key=lambda j: -sizes[j])]
    present = sparse.csr_array(written.maximum(by_form).maximum(by_parts))
    present.sort_indices()
    return Evidence(present, taken, set(distinct))


def _parts(told: entries.Constraints) -> list[list[str]]:
    """A plain word's one token, or a phrase's several. An entry meant as written has none."""
    reading, parts = terms.Terms([]).read(told.words), []
    for k, word in enumerate(told.words):
        ids = reading.counts.indices[reading.counts.indptr[k] : reading.counts.indptr[k + 1]]
        tokens = list(dict.fromkeys(reading.tokens[j] for j in ids))
        with_symbols = tokens == [""] or ("" in tokens and len(tokens) == 2)  # as in c++
        tokens = [token for token in tokens if token and "0" not in token]
        loose = word not in told.exact and not with_symbols and (len(tokens) > 1 or len(ids) == 1)
        parts.append(tokens if loose else [])
    return parts


def _rows_of(lists: list[list[int]], width: int) -> Sparse:
    columns = np.array([j for listed in lists for j in listed], np.int32)
    starts = np.cumsum([0, *map(len, lists)]).astype(np.int32)
    return sparse.csr_array((np.ones(len(columns)), columns, starts), (len(lists), width))


def _coverage(has_part: Sparse, phrases: Sparse) -> Sparse:
    """The square of the share of each phrase that a document has. Rare words weigh more."""
    sizes = np.bincount(has_part.indices, minlength=has_part.shape[1])
    rarity = np.log((has_part.shape[0] + 2) / (sizes + 1)).clip(max=6)
    weights = phrases @ sparse.diags(np.where(sizes > 0, rarity, 0.3 * rarity))
    shares = sparse.diags(1 / (weights.sum(axis=1) + 1e-9)) @ weights
    coverage = sparse.csr_array(has_part @ shares.T)
    coverage.data = np.where(coverage.data > 0.17, coverage.data**2, 0)
    coverage.eliminate_zeros()
    return coverage
