"""Simulated annotators for Section 6, who label with the precision and recall of Table 3."""

import numpy as np

import gefl
from gefl import Array, harness, published

__all__: list[str] = []

SECONDS_A_FEATURE = 2.0  # an assumption: the paper gives only its ratio to a document's time
SECONDS_A_DOCUMENT = SECONDS_A_FEATURE * published.USER_STUDY_SPEED_UP


def label_features(
    split: harness.Split,
    shown: Array,
    clock: Array,
    random: np.random.Generator,
    precision: float,
    recall: float,
) -> list[tuple[Array, Array]]:
    """The columns labelled by each time, and their classes, as the annotator reads `shown`."""
    oracle_columns, _ = gefl.oracle_labeler(split.X, split.y, shown)
    relevant = np.isin(shown, oracle_columns)
    labeled = relevant & (random.random(len(shown)) < recall)

    # Words beyond the oracle's were "moderately relevant": here, the next most informative.
    information = gefl.mutual_information(split.X, split.y)[shown]
    ranked = np.argsort(-information, kind="stable")
    next_best = ranked[~relevant[ranked]]
    n_beyond = round(labeled.sum() * (1 / precision - 1))
    labeled[next_best[:n_beyond]] = True

    # Each word is given its usual class.
    containing = gefl.documents_by_class(split.X, split.y, split.n_classes)[shown]
    associated = np.eye(split.n_classes, dtype=bool)[containing.argmax(axis=1)]
    so_far = [np.flatnonzero(labeled[: int(seconds / SECONDS_A_FEATURE)]) for seconds in clock]
    return [(shown[done], associated[done]) for done in so_far]


def label_documents(
    run: harness.Run,
    split: harness.Split,
    clock: Array,
    random: np.random.Generator,
    precision: float = 1.0,
    recall: float = 1.0,
) -> list[float]:
    """Accuracy at each time, as the most uncertain document is labelled and ER retrains."""
    X, n_classes = split.X, split.n_classes
    seen: list[int] = []
    answers: dict[int, int] = {}
    theta, accuracies = np.zeros((X.shape[1], n_classes)), []
    for seconds in clock:
        n_read = min(int(seconds / SECONDS_A_DOCUMENT + 1e-9), len(split.y))
        while len(seen) < n_read:
            row = gefl.most_uncertain(gefl.scores_of(X, theta), seen)
            seen.append(row)
            if random.random() >= recall / precision:  # skipped
                continue
            answers[row] = split.y[row]
            if random.random() >= precision:  # mistaken
                answers[row] = (split.y[row] + 1) % n_classes
            if not run.quick or len(answers) % 8 == 2:
                rows, y = np.array(list(answers.items())).T
                theta = gefl.entropy_regularization(X, rows, y, n_classes, 0.01, anneal=False)
        accuracies.append(split.accuracy(theta))
    return accuracies
