"""GE-FL: a classifier from labelled features and unlabelled documents, in the order of the paper.

Druck, Mann and McCallum, "Learning from Labeled Features using Generalized Expectation Criteria", SIGIR 2008.

    paper              here         shape
    x, for all of U    X            (n, V)      n documents, V features
    θ                  theta        (V + 1, L)  L classes; the last row is the bias
    Σ_i θ_yi x_i       scores       (n, L)
    p_θ(y|x)           p            (n, L)
    I(x_k > 0)         present      (n, K)      K labelled features
    C_k                sizes        (K,)
    p̂(y | x_k > 0)     reference    (K, L)
    p̃_θ(y | x_k > 0)   expected     (K, L)
    σ²                 prior_variance

The paper maximises O; we minimise -O. Each part of it depends on θ only through the scores, so a *term* is a
function from the scores to its value and its derivative in them. Terms add, and one optimiser serves them all.
"""

import inspect
import os
import sys
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

if TYPE_CHECKING or not __package__:
    import kernels

    __path__ = [os.path.dirname(os.path.abspath(__file__))]  # `import gefl.classifier` then works in a checkout too
else:
    from . import kernels

__all__ = [
    "MEMORY_LIMIT", "Convergence", "ConvergenceWarning", "GEClassifier", "entropy_regularization", "entropy_term",
    "feature_labeling", "feature_voting", "ge_term", "labeled_only", "lda", "lda_features", "likelihood_term",
    "most_uncertain", "mutual_information", "objective", "oracle_features", "oracle_labeler", "presence",
    "schapire_distributions", "scores_of", "sum_terms", "supervised", "train", "voted_distributions",
]

Array = NDArray[Any]
Sparse = Any  # a SciPy CSR matrix of float64
Term = Callable[[Array], tuple[float, Array]]

MEMORY_LIMIT = 8e9  # bytes of working arrays; a larger problem is refused
HISTORY = 3  # steps that L-BFGS remembers; on text, ten needed as many iterations


# Section 3: the model and the objective


def scores_of(X: Any, theta: Array) -> Array:
    """Σ_i θ_yi x_i for each document and class. θ may come with or without the bias row."""
    X = _as_sparse(X)
    if len(theta) - X.shape[1] not in (0, 1):
        raise ValueError(f"X has {X.shape[1]} features, but theta has {len(theta)} rows")
    return _WeightSpace(X, len(theta) > X.shape[1]).scores(np.ascontiguousarray(theta, float)[None])


def presence(X: Any, columns: Any) -> Sparse:
    """I(x_k > 0): the documents in which each labelled feature occurs."""
    return (_as_sparse(X)[:, np.asarray(columns, int)] > 0).astype(float)


def ge_term(present: Sparse, reference: Array, weights: Array | float = 1.0) -> Term:
    """Equation 1 summed over the labelled features, each times its weight: Σ_k D(p̂(y | x_k > 0) ‖ p̃(y | x_k > 0)).

    `present` stands apart from X, so a constraint may cover any set of documents. One that covers none is left out.
    """
    present = _as_sparse(present)
    sizes = present.sum(axis=0)
    weighted = np.asarray(reference) * (weights * (sizes > 0))[:, None]
    sizes, counted = np.where(sizes > 0, sizes, 1), weighted > 0  # 0 log 0 is 0

    def term(scores: Array) -> tuple[float, Array]:
        if scores.shape != (present.shape[0], weighted.shape[1]):
            raise ValueError(f"the constraints cover {present.shape[0]} documents and {weighted.shape[1]} classes, "
                             f"but the scores have shape {scores.shape}")
        p, _ = kernels.class_probabilities(scores)
        expected = np.where(counted, kernels.constrained_expectations(present, p, sizes), 1)
        with np.errstate(all="ignore"):  # a share that underflows makes the value infinite; the line search steps back
            value = (weighted * np.log(np.where(counted, reference, 1) / expected)).sum()
            return value, kernels.ge_derivative(present, weighted / expected / sizes[:, None], p)

    return term


def likelihood_term(targets: Array) -> Term:
    """Minus the log-likelihood of labelled documents. A row of `targets` (n, L) is one-hot, soft, or all zero."""
    rows = np.flatnonzero(targets.any(axis=1))
    targets = targets[rows].astype(float)
    weights = targets.sum(axis=1)

    def term(scores: Array) -> tuple[float, Array]:
        labeled, derivative = scores[rows], np.zeros(scores.shape)
        p, log_z = kernels.class_probabilities(labeled)
        derivative[rows] = weights[:, None] * p - targets
        return kernels.dot(weights, log_z) - kernels.dot(targets, labeled), derivative

    return term


def sum_terms(*terms: Term) -> Term:
    def term(scores: Array) -> tuple[float, Array]:
        values, derivatives = zip(*(each(scores) for each in terms), strict=True)
        return sum(values), sum(derivatives[1:], derivatives[0])

    return term


def objective(theta: Array, X: Any, term: Term, prior_variance: float = 1.0, bias: bool = True) -> tuple[float, Array]:
    """-O and its gradient at a flat θ of (V + 1)·L numbers, for `scipy.optimize.minimize(..., jac=True)`.

    `train` minimises the same function from the same parts, but keeps the scores between evaluations.
    """
    space = _WeightSpace(_as_sparse(X), bias)
    point = np.ascontiguousarray(theta, float).reshape(1, space.shape[1], -1)
    value, derivative = term(space.scores(point))
    gradient = space.gradient(derivative, point, prior_variance)
    return value + _inner(point, point) / (2 * prior_variance), gradient.reshape(np.shape(theta))


# Section 3: L-BFGS. It works on either of two ways to write θ, whichever is shorter.


class _WeightSpace:
    """A vector is [θ]. In either space, `rough` puts gradients and their products in float32."""

    def __init__(self, X: Sparse, bias: bool, rough: bool = False) -> None:
        self.X, self.bias, self.rough, self.shape = X, bias, rough, (1, X.shape[1] + bias)

    def scores(self, vector: Array) -> Array:
        if self.rough:
            scores = np.empty((self.X.shape[0], vector.shape[2]))
            kernels.in_lanes(kernels.rough_product, self.X, vector[0], scores)
        else:
            scores = kernels.product(self.X, vector[0])
        if self.bias:
            scores += vector[0, -1]
        return scores

    def gradient(self, derivative: Array, point: Array, prior_variance: float) -> Array:
        """Xᵀ·D + θ/σ²"""
        gradient, V = np.empty(point.shape, np.float32 if self.rough else float), self.X.shape[1]
        if self.rough:
            kernels.in_lanes(kernels.rough_transposed_product, self.X, derivative, gradient[0, :V])
        else:
            gradient[0, :V] = kernels.transposed_product(self.X, derivative)
        if self.bias:
            gradient[0, V] = np.einsum("iy->y", derivative)
        return kernels.add_scaled(gradient, 1 / prior_variance, point)

    def theta(self, vector: Array) -> Array:
        return vector[0]


class _DocumentSpace:
    """A vector is [A, X·Xᵀ·A] and stands for θ = Xᵀ·A, where A is documents by classes.

    The gradient Xᵀ·(D + A/σ²) has that form, so from θ = 0 every iterate has it too. The second half is the scores.
    """

    def __init__(self, X: Sparse, bias: bool, rough: bool) -> None:
        self.rough, self.shape = rough, (2, X.shape[0])
        self.by_feature = sparse.vstack([X.T.tocsr(), sparse.csr_array(np.ones((int(bias), X.shape[0])))], "csr")

    def scores(self, vector: Array) -> Array:
        return vector[1]

    def gradient(self, derivative: Array, point: Array, prior_variance: float) -> Array:
        gradient = np.empty(point.shape, np.float32 if self.rough else float)
        gradient[0] = kernels.add_scaled(derivative.copy(), 1 / prior_variance, point[0])
        if self.rough:
            kernels.in_lanes(kernels.rough_gram_product, self.by_feature, *gradient)
        else:
            gradient[1] = kernels.transposed_product(self.by_feature, self.theta(gradient))
        return gradient

    def theta(self, vector: Array) -> Array:
        return kernels.product(self.by_feature, vector[0])


def _inner(u: Array, v: Array) -> float:
    """The inner product of the two θs. In document space, (Xᵀ·A)·(Xᵀ·B) = A·(X·Xᵀ·B)."""
    return kernels.dot(u[0], v[-1])


class Convergence(NamedTuple):
    converged: bool
    reason: str
    iterations: int
    objective: float  # -O, so lower is better


class ConvergenceWarning(UserWarning):
    """Training stopped before it converged."""


def train(X: Any, terms: Term | Iterable[Term], n_classes: int, *, prior_variance: float = 1.0, bias: bool = True,
          start: Array | None = None, tol: float = 1e-4, max_iter: int = 1000, verbose: bool = False,
          ) -> tuple[Array, Convergence]:
    """The θ that minimises a term plus the prior. Several terms are stages, each starting where the last ended.

    It has converged when three iterations together lower the objective by less than 3·tol of itself.
    """
    X = _as_sparse(X)
    if not 0 < prior_variance < np.inf:
        raise ValueError(f"prior_variance must be positive and finite, not {prior_variance}")
    in_documents = start is None and 2 * X.shape[0] < X.shape[1]
    check_memory(X.shape, n_classes, 2 * X.shape[0] if in_documents else X.shape[1])
    # float32 needs a loose tolerance and numbers of ordinary size. In weight space, few classes would not repay it.
    rough = tol >= 1e-5 and 1e-4 < np.ptp([X.data.min(initial=0), X.data.max(initial=0)]) < 1e5
    space = _DocumentSpace(X, bias, rough) if in_documents else _WeightSpace(X, bias, rough and n_classes > 16)
    point = np.zeros((*space.shape, n_classes))
    if start is not None:
        point[0] = start
    with np.errstate(all="ignore"):  # _lbfgs checks for numbers that are not finite
        for term in [terms] if callable(terms) else terms:
            report = _lbfgs(term, space, point, prior_variance, tol, max_iter, verbose)
    return space.theta(point), report


def _lbfgs(term: Term, space: _WeightSpace | _DocumentSpace, point: Array, prior_variance: float,
           tol: float, max_iter: int, verbose: bool) -> Convergence:
    """Move `point` to a minimum. The scores are linear along a line, so a line search needs no sparse product."""
    scores = space.scores(point)
    value, derivative = term(scores)
    values = [float(value + _inner(point, point) / (2 * prior_variance))]
    gradient = space.gradient(derivative, point, prior_variance)
    history: deque[tuple[Array, Array, float]] = deque(maxlen=HISTORY)

    def along(step: float) -> tuple[float, float, tuple[Array, Array]]:
        moved = kernels.add_scaled(scores.copy(), step, direction_scores)
        value, derivative = term(moved)
        return (value + (squared + 2 * step * cross + step**2 * length) / (2 * prior_variance),
                kernels.dot(derivative, direction_scores) + (cross + step * length) / prior_variance,
                (moved, derivative))

    for iteration in range(max_iter):
        if verbose:
            print(f"iteration {iteration}: objective {values[-1]:.6g}", file=sys.stderr)
        # The prior's curvature is 1/σ², so the gradient also estimates how much is left to gain.
        left = prior_variance * _inner(gradient, gradient) / 2
        if not np.isfinite(left + values[-1]):
            return Convergence(False, "numerical failure: the objective or its gradient overflowed", iteration,
                               values[-1])
        if left <= 1e-15 * abs(values[-1]) + 1e-30:
            return Convergence(True, "the gradient vanished", iteration, values[-1])
        direction = _direction(gradient, history)
        direction_scores = space.scores(direction)
        squared, cross, length = _inner(point, point), _inner(point, direction), _inner(direction, direction)
        found = _line_search(along, values[-1], _inner(gradient, direction))
        if found is None and history:
            history.clear()
            continue
        if found is None:
            flat = bool(left <= max(tol, 1e-8) * max(abs(values[-1]), 1))
            reason = "no lower point within rounding" if flat else "numerical failure: no step lowers the objective"
            return Convergence(flat, reason, iteration, values[-1])
        step, value, (scores, derivative) = found
        direction *= step
        kernels.add_scaled(point, 1, direction)
        values.append(float(value))
        if len(values) > 3 and values[-4] - value <= 3 * tol * abs(value):
            return Convergence(True, "the objective stopped falling", iteration + 1, values[-1])
        previous, gradient = gradient, space.gradient(derivative, point, prior_variance)
        change = np.subtract(gradient, previous, out=previous)
        if (curvature := _inner(direction, change)) > 0:  # GE is not convex
            history.append((direction, change, curvature))
    return Convergence(False, f"max_iter={max_iter} iterations were not enough", max_iter, values[-1])


def _direction(gradient: Array, history: deque[tuple[Array, Array, float]]) -> Array:
    """The two-loop recursion, over (step, change of gradient, their inner product)."""
    if not history:
        return gradient / -float(np.sqrt(_inner(gradient, gradient)))
    direction, alphas = -gradient, []
    for step, change, curvature in reversed(history):
        alphas.append(_inner(step, direction) / curvature)
        kernels.add_scaled(direction, -alphas[-1], change)
    _, change, curvature = history[-1]
    direction *= float(curvature / _inner(change, change))
    for step, change, curvature in history:
        kernels.add_scaled(direction, alphas.pop() - _inner(change, direction) / curvature, step)
    return direction


def _line_search(along: Callable[[float], tuple[float, float, Any]], start: float, start_slope: float) -> Any:
    """A step that meets Wolfe's conditions, with its value and state; failing that, any lower point, or None."""
    low, high, step, best = 0.0, np.inf, 1.0, None
    for _ in range(40):
        value, slope, state = along(step)
        if np.isfinite(value + slope) and value < start + 1e-4 * step * min(start_slope, 0):
            best = step, value, state
            if abs(slope) <= -0.9 * start_slope:
                break
            low, high = (step, high) if slope < 0 else (low, step)
        else:
            high = step
        step = 4 * step if high == np.inf else (low + high) / 2 if low else high / 4
    return best


def check_memory(shape: tuple[int, int], n_classes: int, vector_rows: int = 0) -> None:
    """Refuse what would not fit: the tables of scores, θ, and the optimiser's vectors of `vector_rows` rows."""
    n_documents, n_features = shape
    needed = 8 * (n_classes * (7 * n_documents + 2 * n_features + (2 * HISTORY + 4) * vector_rows) + n_features)
    if needed > MEMORY_LIMIT:
        raise ValueError(f"{n_documents:,} documents, {n_features:,} features and {n_classes:,} classes need about "
                         f"{needed / 1e9:,.1f} GB of memory, and the limit is {MEMORY_LIMIT / 1e9:g} GB: use fewer "
                         "documents at a time, drop rare features, merge classes, or raise gefl.MEMORY_LIMIT")


def _as_sparse(X: Any) -> Sparse:
    X = X if sparse.issparse(X) else np.asarray(X)
    if X.ndim != 2 or X.dtype.kind not in "biufO":
        raise ValueError(f"X must be a matrix of real numbers, documents by features, not {X.ndim}-D {X.dtype}")
    X = sparse.csr_array(X.astype(float, copy=False))
    X.check_format()  # the kernels trust the indices
    if not np.isfinite(X.data).all():
        raise ValueError("X contains NaN or infinity")
    return X


# Section 4.1: candidate features. Here and below, `y` holds class numbers from 0 to L - 1.


def _documents_by_class(X: Any, y: Array) -> Array:
    """(V, L): how many documents of each class contain each feature."""
    return (_as_sparse(X) > 0).T @ np.eye(np.max(y) + 1)[y]


def mutual_information(X: Any, y: Array) -> Array:
    """Between each feature's presence and the class, in nats."""
    containing, class_sizes = _documents_by_class(X, y), np.bincount(y)
    joint = np.stack([containing, class_sizes - containing]) / len(y)
    independent = joint.sum(axis=2, keepdims=True) * class_sizes / len(y)
    return (joint * np.log(np.divide(joint, independent, out=np.ones(joint.shape), where=joint > 0))).sum(axis=(0, 2))


def oracle_features(X: Any, y: Array, count: int) -> Array:
    """The `count` most informative columns. The paper takes 25·L."""
    return np.argsort(-mutual_information(X, y), kind="stable")[:count]


def lda(X: Any, n_topics: int = 50, *, alpha: float = 1.0, beta: float = 0.01, sweeps: int = 200,
        seed: int = 0) -> tuple[Array, Array]:
    """Collapsed Gibbs sampling. Returns the last sample's counts: (V, T) for words and (n, T) for documents."""
    X, random = _as_sparse(X), np.random.default_rng(seed)
    if (X.data < 0).any() or (X.data % 1).any() or min(n_topics, alpha, beta) <= 0:
        raise ValueError("LDA needs whole, non-negative counts, and positive n_topics, alpha and beta")
    counts = X.data.astype(int)
    words, starts = np.repeat(X.indices.astype(np.uint32), counts), np.append(0, np.cumsum(counts))[X.indptr]
    topics = random.integers(n_topics, size=len(words), dtype=np.uint32)

    def tally(rows: Array, n_rows: int) -> Array:
        return sparse.coo_array((np.ones(len(rows), np.float32), (rows, topics)), (n_rows, n_topics)).toarray()

    word_topic = tally(words, X.shape[1])
    totals = word_topic.sum(axis=0, dtype=float)
    for _ in range(sweeps):
        uniforms = random.random(len(words), np.float32)
        kernels.gibbs_sweep(starts, words, topics, uniforms, word_topic, totals, float(alpha), float(beta))
    return word_topic, tally(np.repeat(np.arange(X.shape[0]), np.diff(starts)), X.shape[0])


def lda_features(word_topic: Array, count: int) -> Array:
    """Every topic's top word, then every topic's second, and so on without repeats. Larger topics come first."""
    word_topic = word_topic[:, np.argsort(-word_topic.sum(axis=0), kind="stable")]
    ranked = np.argsort(-word_topic, axis=0, kind="stable")[:count]
    seen = ranked[np.take_along_axis(word_topic, ranked, axis=0) > 0]
    return np.array(list(dict.fromkeys(seen))[:count], int)


# Section 4.2: feature labels


def oracle_labeler(X: Any, y: Array, candidates: Array) -> tuple[Array, Array]:
    """The candidates that the oracle accepts, and `associated` (K, L), true for each one's classes."""
    information, containing = mutual_information(X, y), _documents_by_class(X, y)
    threshold = np.sort(information)[-100 * containing.shape[1] :].mean()
    columns = np.asarray(candidates)[information[candidates] > threshold]
    containing = containing[columns]
    most = containing.max(axis=1, keepdims=True)
    associated = containing >= most / 2
    # A word of every class would say nothing, so it keeps its top class alone.
    return columns, np.where(associated.all(axis=1, keepdims=True), containing == most, associated)


# Section 4.3: reference distributions


def schapire_distributions(associated: Array, q_maj: float = 0.9) -> Array:
    """A feature's classes share q_maj, and the others share the rest. With no others, it is uniform."""
    n, n_classes = associated.sum(axis=1, keepdims=True), associated.shape[1]
    shares = np.where(associated, q_maj / np.maximum(n, 1), (1 - q_maj) / np.maximum(n_classes - n, 1))
    return shares / shares.sum(axis=1, keepdims=True)


def voted_distributions(present: Sparse, associated: Array) -> Array:
    """The mean, over the documents that contain a feature, of their normalised votes."""
    votes = present @ associated.astype(float)
    totals = present.T @ (votes / np.maximum(votes.sum(axis=1, keepdims=True), 1))
    totals = np.where(totals.any(axis=1, keepdims=True), totals, associated)  # for a feature in no document
    return totals / totals.sum(axis=1, keepdims=True)


# Section 5.1: baselines


def feature_voting(present: Sparse, associated: Array, seed: int = 0) -> Array:
    """Each document's class by the votes of its features. Ties, as where none votes, are broken at random."""
    votes = present @ associated.astype(float)
    tied = votes == votes.max(axis=1, keepdims=True)
    return (tied * np.random.default_rng(seed).random(votes.shape)).argmax(axis=1)


def supervised(X: Any, y: Array, n_classes: int, prior_variance: float = 1.0) -> Array:
    """θ by maximum likelihood, under the same prior."""
    return train(X, likelihood_term(np.eye(n_classes)[y]), n_classes, prior_variance=prior_variance)[0]


def feature_labeling(X: Any, columns: Array, associated: Array, seed: int = 0) -> Array:
    """θ from supervised training on the documents that got a vote."""
    present = presence(X, columns)
    voted = np.flatnonzero(present.sum(axis=1))
    return supervised(_as_sparse(X)[voted], feature_voting(present, associated, seed)[voted], associated.shape[1])


def labeled_only(X: Any, columns: Array, reference: Array) -> Array:
    """θ from GE when only the labelled features, and the bias, may have weights."""
    X = _as_sparse(X)
    theta = np.zeros((X.shape[1] + 1, reference.shape[1]))
    theta[np.append(columns, -1)] = train(X[:, columns], ge_term(presence(X, columns), reference), theta.shape[1])[0]
    return theta


def entropy_term(weights: Array, temperature: float = 1.0) -> Term:
    """Σ_x weights[x] · H(p(y|x)). Below temperature 1, H is Rényi's entropy of order 1/T.

    Grandvalet and Bengio anneal by refitting to soft labels g ∝ p^(1/T), T = 1 - λ. With g solved for, that is
    λ times this term: its derivative, weights · (p - g) / λ, is the refit's.
    """

    def term(scores: Array) -> tuple[float, Array]:
        p, log_z = kernels.class_probabilities(scores)
        if temperature == 1:
            mean_score = np.einsum("iy,iy->i", p, scores)
            return kernels.dot(weights, log_z - mean_score), weights[:, None] * p * (mean_score[:, None] - scores)
        soft_labels, sharp_log_z = kernels.class_probabilities(scores / temperature)
        scale = weights / (1 - temperature)
        return kernels.dot(scale, log_z - temperature * sharp_log_z), scale[:, None] * (p - soft_labels)

    return term


def entropy_regularization(X: Any, rows: Array, y: Array, n_classes: int, weight: float = 0.2,
                           anneal: bool = True) -> Array:
    """θ from the documents `rows`, whose classes are `y`, and confident predictions on all the others.

    Annealed (5.1), λ rises to `weight` and is scaled by labelled / unlabelled documents. Direct maximisation (6) takes
    `weight` as it is. Both would collapse to one class, so a GE term holds the class sizes near the labelled ones.
    """
    n = X.shape[0]
    targets = np.zeros((n, n_classes))
    targets[rows, y] = 1
    unlabeled, class_sizes = 1 - targets.sum(axis=1), (targets.sum(axis=0) + 1) / (len(y) + n_classes)
    if anneal:
        unlabeled *= len(y) / max(n - len(y), 1)
    likelihood = likelihood_term(targets)
    balance = ge_term(np.ones((n, 1)), class_sizes[None], len(y) + 4 * weight * unlabeled.sum())
    schedule = [(lam, 1 - lam) for lam in (weight / 4, weight / 2, weight)] if anneal else [(weight, 1)]
    stages = [sum_terms(likelihood, balance, entropy_term(lam * unlabeled, T)) for lam, T in schedule]
    return train(X, [likelihood, *stages], n_classes)[0]


# Section 6: choosing documents to label


def most_uncertain(scores: Array, exclude: Iterable[int] = ()) -> int:
    """Uncertainty sampling: the document whose prediction has the most entropy."""
    p, log_z = kernels.class_probabilities(scores)
    entropy = log_z - (p * scores).sum(axis=1)
    entropy[list(exclude)] = -np.inf
    return int(entropy.argmax())


# The method as an estimator


class Estimator:
    """scikit-learn's conventions for a classifier, given `classes_` and `decision_function`."""

    _estimator_type = "classifier"
    classes_: Array
    decision_function: Callable[..., Array]

    def predict_proba(self, X: Any, **options: Any) -> Array:
        return kernels.class_probabilities(self.decision_function(X, **options))[0]

    def predict(self, X: Any, **options: Any) -> Array:
        best = self.decision_function(X, **options).argmax(axis=1)
        return self.classes_[best]

    def score(self, X: Any, y: Any) -> float:
        """Accuracy."""
        return float(np.mean(self.predict(X) == np.asarray(y)))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **params: Any) -> Any:
        if unknown := sorted(params.keys() - self.get_params().keys()):
            raise ValueError(f"{type(self).__name__} has no parameter {unknown[0]!r}")
        vars(self).update(params)
        return self

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags  # only scikit-learn calls this

        return Tags("classifier", TargetTags(False), None, ClassifierTags(), input_tags=InputTags(sparse=True))

    def _check_fitted(self) -> None:
        if not hasattr(self, "classes_"):
            raise ValueError(f"this {type(self).__name__} is not fitted: call fit first")


class GEClassifier(Estimator):
    """GE-FL with the paper's defaults, and a bias under the same prior, as in the authors' MALLET.

    `labeled_features` maps a column of X to its classes, `{17: ["hockey"]}`, or to a distribution,
    `{17: {"hockey": 0.8, "baseball": 0.2}}`. `classes` names classes that no feature mentions.
    Fitting sets `classes_`, `coef_` (L, V), `intercept_` (L,), `n_features_in_`, `n_iter_` and `convergence_`.
    """

    def __init__(self, labeled_features: Mapping[int, Any], *, classes: Iterable[Any] | None = None,
                 prior_variance: float = 1.0, q_maj: float = 0.9, fit_intercept: bool = True,
                 tol: float = 1e-4, max_iter: int = 1000, verbose: bool = False) -> None:
        self.labeled_features, self.classes = labeled_features, classes
        self.prior_variance, self.q_maj, self.fit_intercept = prior_variance, q_maj, fit_intercept
        self.tol, self.max_iter, self.verbose = tol, max_iter, verbose

    def fit(self, X: Any, y: Any = None, *, labels: Iterable[Any] | None = None) -> "GEClassifier":
        """Train on unlabelled X. `y` is ignored, since pipelines pass it along for scoring.

        To learn from some documents' classes too, give `labels`: one for each row, None where it is unknown.
        """
        X = _as_sparse(X)
        known = known_labels(labels, X.shape[0])
        features = {column: [told] if np.isscalar(told) else told for column, told in self.labeled_features.items()}
        names: set[Any] = {*([] if self.classes is None else self.classes), *known.values()}.union(*features.values())
        if not all(isinstance(name, str) for name in names) and not all(map(_is_whole, names)):
            raise ValueError("classes must be all strings or all whole numbers; write a distribution as "
                             f"{{class: probability}}. Found {', '.join(sorted(map(repr, names)))}")
        if len(names) < 2:
            raise ValueError(f"at least two classes are needed, not {sorted(names)}: label more features, or name "
                             "the others in classes=")
        if not 0 < self.q_maj <= 1:
            raise ValueError(f"q_maj must be above 0 and at most 1, not {self.q_maj}")
        check_memory(X.shape, len(names))
        number = {name: y for y, name in enumerate(sorted(names))}
        reference = np.array([self._reference(*feature, number, X.shape[1]) for feature in features.items()])

        present = presence(X, list(features))
        if not present.nnz and not known:
            raise ValueError(f"no labelled feature occurs in any of the {X.shape[0]} documents: {list(features)}")
        if unseen := [int(column) for column, size in zip(features, present.sum(axis=0), strict=True) if not size]:
            warnings.warn(f"labelled features that occur in no document are ignored: columns {unseen}", stacklevel=2)
        term = ge_term(present, reference.reshape(-1, len(names)))
        if known:
            targets = np.zeros((X.shape[0], len(names)))
            targets[list(known), [number[name] for name in known.values()]] = 1
            term = sum_terms(term, likelihood_term(targets))

        theta, self.convergence_ = train(X, term, len(names), prior_variance=self.prior_variance, tol=self.tol,
                                         bias=self.fit_intercept, max_iter=self.max_iter, verbose=self.verbose)
        if not self.convergence_.converged:
            warnings.warn(f"training did not converge: {self.convergence_.reason}", ConvergenceWarning, stacklevel=2)
        self.classes_, self.n_features_in_, self.n_iter_ = np.array(list(number)), X.shape[1], self.convergence_[2]
        self.coef_, self.intercept_ = theta[: X.shape[1]].T, theta[-1] if self.fit_intercept else np.zeros(len(names))
        return self

    def _reference(self, column: int, told: Any, number: dict[Any, int], n_features: int) -> Array:
        if not (isinstance(column, int | np.integer) and 0 <= column < n_features):
            raise ValueError(f"labelled feature {column!r} is out of range: give a column's number, from 0 to "
                             f"{n_features - 1}")
        if not len(told):
            raise ValueError(f"labelled feature {column} has no class")
        row = np.zeros(len(number))
        row[[number[name] for name in told]] = list(told.values()) if isinstance(told, Mapping) else 1
        if not isinstance(told, Mapping):
            return schapire_distributions(row[None] > 0, self.q_maj)[0]
        if not (row.min() >= 0 and abs(row.sum() - 1) < 1e-6):
            raise ValueError(f"the distribution of feature {column} must be non-negative and sum to one: {told}")
        return row

    def decision_function(self, X: Any) -> Array:
        """The scores, (n, L), also for two classes."""
        self._check_fitted()
        X = _as_sparse(X)
        if X.shape[1] != self.n_features_in_:
            raise ValueError(f"X has {X.shape[1]} features, but the model was fitted on {self.n_features_in_}")
        check_memory((X.shape[0], 0), len(self.classes_))
        return kernels.product(X, np.ascontiguousarray(self.coef_.T, float)) + self.intercept_


def known_labels(labels: Iterable[Any] | None, n_documents: int) -> dict[int, Any]:
    """{row: class} from one label a document. None, NaN and pandas' NA, none of which can be a class, are gaps."""
    if isinstance(labels, Mapping):
        raise ValueError("labels must be a sequence with one entry for each document, None where it is unknown")
    labels = [None] * n_documents if labels is None else list(labels)
    if len(labels) != n_documents:
        raise ValueError(f"there are {len(labels)} labels for {n_documents} documents: give None where one is unknown")
    return {row: int(label) if isinstance(label, float) and label.is_integer() else label  # gaps make integers floats
            for row, label in enumerate(labels) if not is_missing(label)}


def is_missing(value: Any) -> bool:
    return value is None or type(value).__name__ == "NAType" or bool(np.any(value != value))


def _is_whole(value: Any) -> bool:
    return isinstance(value, int | float | np.number | np.bool_) and float(value).is_integer()
