"""GE-FL: a classifier from labelled features and unlabelled documents, in the order of the paper.

Druck, Mann and McCallum, "Learning from Labeled Features using Generalized Expectation Criteria",
SIGIR 2008.

    paper               here             shape
    x, for all of U     X                (n, V)       n documents, V features
    θ_yi                theta[i, y]      (V + 1, L)   L classes; the last row is a bias
    Σ_i θ_yi x_i        scores           (n, L)
    p_θ(y|x)            p                (n, L)
    I(x_k > 0)          present          (n, K)       K labelled features
    C_k                 sizes            (K,)
    p̂(y | x_k > 0)      reference        (K, L)
    p̃_θ(y | x_k > 0)    expected         (K, L)
    σ²                  prior_variance
    a feature's labels  associated       (K, L)       true or false

The paper maximises O; we minimise -O. Each part of it but the prior depends on θ only through the
scores, so a *term* is a function from the scores to its value and its derivative D in them. Terms
add, and one optimiser serves them all. The paper writes no bias; its authors' MALLET has this one.
"""

import importlib
import inspect
import os
import reprlib
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from scipy import sparse, special

if not __package__:  # not installed: this file then acts as the package, so nothing loads twice
    _here = os.path.dirname(os.path.abspath(__file__))
    __path__ = [_here, os.path.join(_here, "gefl")]
if TYPE_CHECKING:
    import kernels
else:
    kernels = importlib.import_module(".kernels", __package__ or __name__)

__all__ = [
    "scores_of", "presence", "ge_term", "objective", "train", "likelihood_term", "sum_terms",
    "mutual_information", "oracle_features", "lda", "lda_features", "oracle_labeler",
    "schapire_distributions", "voted_distributions",
    "feature_voting", "supervised", "feature_labeling", "labeled_only",
    "entropy_term", "entropy_regularization", "most_uncertain",
    "GEClassifier", "Convergence", "ConvergenceWarning", "MEMORY_LIMIT",
]  # fmt: skip

Array: TypeAlias = kernels.Array
Sparse: TypeAlias = kernels.Sparse
Term: TypeAlias = kernels.Term
Convergence: TypeAlias = kernels.Convergence


# Section 3: the model and the objective


def scores_of(X: Any, theta: Array) -> Array:
    """X·θ: Σ_i θ_yi x_i for each document and class. θ may come with or without the bias row."""
    X = as_sparse(X)
    return kernels.product(X, _checked_theta(theta, X))


def presence(X: Any, columns: Any) -> Sparse:
    """I(x_k > 0): the documents in which each labelled feature occurs."""
    return (as_sparse(X)[:, np.asarray(columns, int)] > 0).astype(float)


def ge_term(present: Sparse, reference: Array, weights: Array | float = 1.0) -> Term:
    """Equation 1, summed over the columns of `presence`. In the paper, every weight is 1."""
    present, reference, weight = _checked_constraints(present, reference, weights)
    sizes = present.sum(axis=0)  # C_k = Σ_x I(x_k > 0)

    def term(scores: Array) -> tuple[float, Array]:
        # p_θ(y|x) = exp(Σ_i θ_yi x_i) / Z(x)
        p, _ = kernels.class_probabilities(scores)
        # p̃_θ(y | x_k > 0) = Σ_x I(x_k > 0) p_θ(y|x) / C_k
        expected = kernels.constrained_expectations(present, p, sizes)
        # Equation 1: Σ_y p̂ log(p̂ / p̃), where rel_entr(a, b) is a log(a / b)
        divergence = special.rel_entr(reference, expected).sum(axis=1)
        # D[x, y'] = -Σ_k Σ_y p̂ / (p̃ C_k) · I(x_k > 0) p(y|x) (I(y = y') - p(y'|x))
        ratios = reference / (expected * sizes[:, None] + TINY)
        derivative = kernels.ge_derivative(present, weight[:, None] * ratios, p)
        return (weight * divergence).sum(), derivative

    return _for_scores_of_shape((present.shape[0], reference.shape[1]), term)


def objective(
    theta: Array, X: Any, term: Term, prior_variance: float = 1.0, bias: bool = True
) -> tuple[float, Array]:
    """-O and its gradient. θ may be flat, as `scipy.optimize.minimize(..., jac=True)` gives it."""
    X, given_shape = as_sparse(X), np.shape(theta)
    theta = np.reshape(theta, (X.shape[1] + bias, -1))
    value, derivative = _checked_term(term)(scores_of(X, theta))
    # -O = Σ_k (Equation 1) + Σ_j θ_j² / 2σ²
    loss = value + (theta**2).sum() / (2 * prior_variance)
    # ∂(-O)/∂θ_y'j = Σ_x x_j D[x, y'] + θ_y'j / σ², which is Xᵀ·D + θ/σ²
    gradient = kernels.transposed_product(X, derivative, bias) + theta / prior_variance
    return loss, gradient.reshape(given_shape)


def train(
    X: Any,
    terms: Term | Iterable[Term],
    n_classes: int,
    *,
    prior_variance: float = 1.0,
    bias: bool = True,
    start: Array | None = None,
    tol: float = 1e-4,
    max_iter: int = 1000,
    verbose: bool = False,
) -> tuple[Array, Convergence]:
    """The θ that minimises `objective`, by L-BFGS. GE-FL is `train(X, ge_term(...), L)`.

    `kernels.minimize` computes that same value and gradient, but keeps the scores between steps.
    Several terms are stages, each starting where the last ended.
    It has converged when the gradient shows that under tol/100 of the objective is left to gain, or
    under 50·tol once an iteration gains less than `tol`; and in any case under 1%.
    """
    X = as_sparse(X)
    if not 0 < prior_variance < np.inf:
        raise ValueError(f"prior_variance must be positive and finite, not {prior_variance}")
    stages = _checked_terms([terms] if callable(terms) else terms)
    if not max_iter >= 0:
        raise ValueError(f"max_iter must be 0 or more, not {max_iter}")
    if n_classes < 1 or (start is not None and np.shape(start) != (X.shape[1] + bias, n_classes)):
        raise ValueError("n_classes must be positive, and start must have the shape of θ")
    check_memory(X.shape, n_classes, kernels.vector_rows(X, start))
    may_scale = _memory(X.shape, n_classes, 1.3 * X.shape[1]) <= MEMORY_LIMIT
    settings = kernels.Settings(prior_variance, bias, tol, int(max_iter), verbose, may_scale)
    return kernels.minimize(X, stages, n_classes, start, settings)


def train_or_warn(*arguments: Any, **options: Any) -> Array:
    """`train`, for a caller that wants θ alone."""
    theta, report = train(*arguments, **options)
    _warn_unless_converged(report)
    return theta


def likelihood_term(targets: Array) -> Term:
    """Labelled documents (the end of Section 3): -Σ_x Σ_y targets[x, y] log p(y|x).

    A row of `targets` is one-hot, soft, or all zero for an unlabelled document.
    """
    rows = np.flatnonzero(targets.any(axis=1))
    wanted = targets[rows].astype(float)
    weights = wanted.sum(axis=1)

    def term(scores: Array) -> tuple[float, Array]:
        labeled = scores[rows]
        p, log_z = kernels.class_probabilities(labeled)
        # -log p(y|x) = log Z(x) - scores[x, y]
        value = kernels.dot(weights, log_z) - kernels.dot(wanted, labeled)
        derivative = np.zeros(scores.shape)
        derivative[rows] = weights[:, None] * p - wanted
        return value, derivative

    return _for_scores_of_shape(targets.shape, term)


def sum_terms(*terms: Term) -> Term:
    parts = _checked_terms(terms)

    def term(scores: Array) -> tuple[float, Array]:
        values, derivatives = zip(*(each(scores) for each in parts), strict=True)
        return sum(values), sum(derivatives[1:], derivatives[0])

    return term


# Section 4.1: candidate features. Here and below, `y` holds class numbers from 0 to L - 1.


def documents_by_class(X: Any, y: Array, n_classes: int = 0) -> Array:
    """(V, L): how many documents of each class contain each feature."""
    present = as_sparse(X) > 0
    return present.T @ _one_hot(y, present.shape[0], n_classes)


def mutual_information(X: Any, y: Array) -> Array:
    """Σ_f Σ_y p(f, y) log(p(f, y) / (p(f) p(y))), where f is a feature's presence or absence."""
    containing, class_sizes = documents_by_class(X, y), np.bincount(y)
    joint = np.stack([containing, class_sizes - containing]) / len(y)  # (2, V, L)
    independent = joint.sum(axis=2, keepdims=True) * class_sizes / len(y)
    return special.rel_entr(joint, independent).sum(axis=(0, 2))


def oracle_features(X: Any, y: Array, count: int) -> Array:
    """Oracle-features: the `count` most informative columns. The paper takes 25·L."""
    return np.argsort(-mutual_information(X, y), kind="stable")[:count]


def lda(
    X: Any,
    n_topics: int = 50,
    *,
    alpha: float = 1.0,
    beta: float = 0.01,
    sweeps: int = 200,
    seed: int = 0,
) -> tuple[Array, Array]:
    """Collapsed Gibbs sampling of T topics. Returns the last sample's counts, (V, T) and (n, T).

    `alpha` and `beta` are the Dirichlet priors. The paper gives none of these defaults.
    """
    X, random = as_sparse(X), np.random.default_rng(seed)
    if (X.data < 0).any() or (X.data % 1).any() or min(n_topics, alpha, beta) <= 0:
        raise ValueError("LDA needs whole counts from 0 up, and positive n_topics, alpha and beta")
    counts = X.data.astype(int)
    words = np.repeat(X.indices.astype(np.uint32), counts)  # one entry for each token
    starts = np.append(0, np.cumsum(counts))[X.indptr]
    topics = random.integers(n_topics, size=len(words), dtype=np.uint32)

    def tally(rows: Array, n_rows: int) -> Array:
        ones = np.ones(len(rows), np.float32)
        return sparse.coo_array((ones, (rows, topics)), (n_rows, n_topics)).toarray()

    word_topic = tally(words, X.shape[1])
    totals = word_topic.sum(axis=0, dtype=float)
    for _ in range(sweeps):
        uniforms = random.random(len(words), np.float32)
        kernels.gibbs_sweep(starts, words, topics, uniforms, word_topic, totals, alpha, beta)
    documents = np.repeat(np.arange(X.shape[0]), np.diff(starts))
    return word_topic, tally(documents, X.shape[0])


def lda_features(word_topic: Array, count: int) -> Array:
    """LDA-features: every topic's top word, then every topic's second, and so on without repeats.

    Within a topic, p(x_k | t) is in the order of the counts. Larger topics come first.
    """
    by_size = np.argsort(-word_topic.sum(axis=0), kind="stable")
    word_topic = word_topic[:, by_size]
    ranked = np.argsort(-word_topic, axis=0, kind="stable")[:count]  # (rank, topic)
    in_topic = np.take_along_axis(word_topic, ranked, axis=0) > 0
    distinct = list(dict.fromkeys(ranked[in_topic]))
    return np.array(distinct[:count], int)


# Section 4.2: feature labels


def oracle_labeler(X: Any, y: Array, candidates: Array) -> tuple[Array, Array]:
    """The oracle-labeler: the candidates that it accepts, and their `associated` classes."""
    information, containing = mutual_information(X, y), documents_by_class(X, y)
    n_classes = containing.shape[1]
    # α is the mean information of the top M = 100·L features.
    threshold = np.sort(information)[-100 * n_classes :].mean()
    accepted = np.asarray(candidates)[information[candidates] > threshold]
    # A feature gets its commonest class, and any other that has it at least half as often.
    containing = containing[accepted]
    most = containing.max(axis=1, keepdims=True)
    associated = containing >= most / 2
    # Unlike the paper: a feature of every class would say nothing, so it keeps only its commonest.
    of_every_class = associated.all(axis=1, keepdims=True)
    return accepted, np.where(of_every_class, containing == most, associated)


# Section 4.3: reference distributions


def schapire_distributions(associated: Array, q_maj: float = 0.9) -> Array:
    """q_maj / n for each of a feature's n classes, and (1 - q_maj) / (L - n) for the others."""
    n, n_classes = associated.sum(axis=1, keepdims=True), associated.shape[1]
    majority = q_maj / np.maximum(n, 1)
    minority = (1 - q_maj) / np.maximum(n_classes - n, 1)
    shares = np.where(associated, majority, minority)
    return shares / shares.sum(axis=1, keepdims=True)  # uniform, if n is 0 or L


def voted_distributions(present: Sparse, associated: Array) -> Array:
    """Feature-voted-distributions: the mean soft label of the documents that have a feature."""
    present = as_sparse(present, "present")
    votes = present @ associated.astype(float)
    soft_labels = votes / np.maximum(votes.sum(axis=1, keepdims=True), 1)
    totals = present.T @ soft_labels
    in_no_document = ~totals.any(axis=1)
    totals[in_no_document] = associated[in_no_document]
    return totals / totals.sum(axis=1, keepdims=True)


# Section 5.1: baselines


def feature_voting(present: Sparse, associated: Array, seed: int = 0) -> Array:
    """Each document's class by its features' votes. Ties, as where none votes, fall at random."""
    votes = as_sparse(present, "present") @ associated.astype(float)
    tied = votes == votes.max(axis=1, keepdims=True)
    lots = np.random.default_rng(seed).random(votes.shape)
    return np.where(tied, lots, 0).argmax(axis=1)


def supervised(X: Any, y: Array, n_classes: int, prior_variance: float = 1.0) -> Array:
    """θ by maximum likelihood, under the same prior."""
    X = as_sparse(X)
    term = likelihood_term(_one_hot(y, X.shape[0], n_classes))
    return train_or_warn(X, term, n_classes, prior_variance=prior_variance)


def feature_labeling(X: Any, columns: Array, associated: Array, seed: int = 0) -> Array:
    """θ from supervised training on the documents that got a vote."""
    present = presence(X, columns)
    y = feature_voting(present, associated, seed)
    voted = np.flatnonzero(present.sum(axis=1))
    return supervised(as_sparse(X)[voted], y[voted], associated.shape[1])


def labeled_only(X: Any, columns: Array, reference: Array) -> Array:
    """θ from GE when only the labelled features, and the bias, may have weights."""
    X, n_classes = as_sparse(X), reference.shape[1]
    term = ge_term(presence(X, columns), reference)
    theta = np.zeros((X.shape[1] + 1, n_classes))
    theta[np.append(columns, -1)] = train_or_warn(X[:, columns], term, n_classes)
    return theta


def entropy_term(weights: Array, temperature: float = 1.0) -> Term:
    """Σ_x weights[x] · H(p(y|x)). Below temperature 1, H is Rényi's entropy of order 1/T.

    Grandvalet and Bengio alternate soft labels g ∝ p^(1/T), where T = 1 - λ, with a refit to them.
    With g solved for, that is λ times this term, whose derivative is weights · (p - g) / λ.
    """

    def term(scores: Array) -> tuple[float, Array]:
        p, log_z = kernels.class_probabilities(scores)
        if temperature == 1:
            mean_score = np.einsum("iy,iy->i", p, scores)
            entropy = log_z - mean_score
            slope = p * (mean_score[:, None] - scores)
        else:
            soft_labels, sharp_log_z = kernels.class_probabilities(scores / temperature)
            entropy = (log_z - temperature * sharp_log_z) / (1 - temperature)
            slope = (p - soft_labels) / (1 - temperature)
        return kernels.dot(weights, entropy), weights[:, None] * slope

    return _for_scores_of_shape(weights.shape, term)


def entropy_regularization(
    X: Any, rows: Array, y: Array, n_classes: int, weight: float = 0.2, anneal: bool = True
) -> Array:
    """θ from the documents `rows`, whose classes are `y`, and confident predictions on the others.

    `weight` is λ: 0.2 with annealing in Section 5.1, and 0.01 without in Section 6. Entropy has a
    minimum for every labelling, and a fit stays near the first that it meets. So annealing starts
    from the convex supervised fit and raises λ by stages, each starting where the last ended.
    """
    n, n_labeled = X.shape[0], len(y)
    targets = np.zeros((n, n_classes))
    targets[rows] = _one_hot(y, len(targets[rows]), n_classes)
    unlabeled = 1 - targets.sum(axis=1)
    if anneal:
        # The paper gives no schedule. Ours doubles λ twice, at Grandvalet and Bengio's T = 1 - λ.
        schedule = [(lam, 1 - lam) for lam in (weight / 4, weight / 2, weight)]
        # λ weighs the unlabelled documents, all together, against the labelled ones.
        unlabeled *= n_labeled / max(n - n_labeled, 1)
    else:
        schedule = [(weight, 1)]
    # Our addition: one class for all has no entropy, so a GE term holds the class sizes near the
    # labelled ones (add-one smoothed). It weighs as much as those labels, plus what a collapse
    # could gain; the factor 4 is a margin of our choosing.
    class_sizes = (targets.sum(axis=0) + 1) / (n_labeled + n_classes)
    strength = n_labeled + 4 * weight * unlabeled.sum()
    balance = ge_term(np.ones((n, 1)), class_sizes[None], strength)

    likelihood = likelihood_term(targets)
    stages = [likelihood]
    for lam, temperature in schedule:
        stages.append(sum_terms(likelihood, balance, entropy_term(lam * unlabeled, temperature)))
    return train_or_warn(X, stages, n_classes)


# Section 6: choosing documents to label


def most_uncertain(scores: Array, exclude: Iterable[int] = ()) -> int:
    """Uncertainty sampling: the document whose prediction has the most entropy."""
    p, log_z = kernels.class_probabilities(scores)
    entropy = log_z - (p * scores).sum(axis=1)
    entropy[list(exclude)] = -np.inf
    return int(entropy.argmax())


# The paper ends here. The method as an estimator


class ConvergenceWarning(UserWarning):
    """Training stopped before it converged."""


class Estimator:
    """scikit-learn's conventions for a classifier, given `classes_` and `decision_function`."""

    _estimator_type = "classifier"
    flat_decision = False
    classes_: Array
    decision_function: Callable[..., Array]

    def predict_proba(self, X: Any, **options: Any) -> Array:
        return kernels.class_probabilities(self._wide(self.decision_function(X, **options)))[0]

    def predict(self, X: Any, **options: Any) -> Array:
        best = self._wide(self.decision_function(X, **options)).argmax(axis=1)
        return self.classes_[best]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy."""
        predicted, y = self.predict(X), np.asarray(y)
        if y.shape not in (predicted.shape, (*predicted.shape, 1)):
            raise ValueError(f"y has shape {y.shape}, but there are {len(predicted)} documents")
        is_right = (predicted == y.reshape(predicted.shape)).reshape(len(y), -1).all(axis=1)
        return float(np.average(is_right, weights=sample_weight))

    def _flattened(self, scores: Array) -> Array:
        """With `flat_decision`, two classes have one score, as in scikit-learn: the log-odds."""
        return (
            scores[:, 1] - scores[:, 0] if self.flat_decision and scores.shape[1] == 2 else scores
        )

    def _wide(self, scores: Array) -> Array:
        return scores if scores.ndim == 2 else np.column_stack([np.zeros(len(scores)), scores])

    def __repr__(self) -> str:
        shown = []
        for name, parameter in inspect.signature(type(self)).parameters.items():
            if repr(value := getattr(self, name)) != repr(parameter.default):
                shown.append(f"{name}={reprlib.repr(value)}")
        return f"{type(self).__name__}({', '.join(shown)})"

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **params: Any) -> Any:
        if unknown := sorted(params.keys() - self.get_params().keys()):
            raise ValueError(f"{type(self).__name__} has no parameter {unknown[0]!r}")
        vars(self).update(params)
        return self

    def __sklearn_tags__(self) -> Any:
        from sklearn import utils  # only scikit-learn calls this

        tags = utils.Tags("classifier", utils.TargetTags(False), None, utils.ClassifierTags())
        tags.input_tags.sparse = True
        return tags

    def get_metadata_routing(self) -> Any:
        """Asks a pipeline to pass on `labels` and the like, with no call of set_fit_request."""
        from sklearn.utils.metadata_routing import MetadataRequest

        request = MetadataRequest(type(self).__name__)
        for method in "fit", "score", "predict", "predict_proba", "decision_function":
            for name in inspect.signature(getattr(self, method)).parameters:
                if name in ("labels", "checked", "features", "sample_weight"):
                    getattr(request, method).add_request(param=name, alias=True)
        return request

    def _remember_columns(self, X: Any) -> None:
        vars(self).pop("feature_names_in_", None)
        if names := _column_names(X):
            self.feature_names_in_ = np.array(names, object)

    def _check_columns(self, X: Any) -> None:
        names, fitted = _column_names(X), list(getattr(self, "feature_names_in_", []))
        if names and fitted and names != fitted:
            remedy = "select the columns model.feature_names_in_"
            raise ValueError(f"the feature names are not those of fit, in their order: {remedy}")

    def _check_fitted(self) -> None:
        if hasattr(self, "classes_"):
            return
        try:
            from sklearn.exceptions import NotFittedError  # a kind of ValueError
        except ImportError:
            NotFittedError = ValueError
        raise NotFittedError(f"this {type(self).__name__} is not fitted: call fit first")


class GEClassifier(Estimator):
    """GE-FL on a matrix of word counts, with the paper's defaults and a bias.

    `labeled_features` maps a column of X to its classes, `{17: ["hockey"]}`, or to a distribution,
    `{17: {"hockey": 0.8, "baseball": 0.2}}`. `classes` names classes that no feature mentions.
    Fitting sets `classes_`, `coef_` (L, V), `intercept_` (L,), `n_iter_` and `convergence_`.
    """

    def __init__(
        self,
        labeled_features: Mapping[int, Any],
        *,
        classes: Iterable[Any] | None = None,
        prior_variance: float = 1.0,
        q_maj: float = 0.9,
        fit_intercept: bool = True,
        tol: float = 1e-4,
        max_iter: int = 1000,
        verbose: bool = False,
        flat_decision: bool = False,
    ) -> None:
        self.labeled_features, self.classes = labeled_features, classes
        self.prior_variance, self.q_maj, self.fit_intercept = prior_variance, q_maj, fit_intercept
        self.tol, self.max_iter, self.verbose = tol, max_iter, verbose
        self.flat_decision = flat_decision

    def fit(self, X: Any, y: Any = None, *, labels: Iterable[Any] | None = None) -> "GEClassifier":
        """Train on unlabelled X. `y` is ignored, since pipelines pass it along for scoring.

        To learn from some documents' classes too, give `labels`: a class or None for each row.
        """
        given, X = X, as_sparse(X)
        n, n_features = X.shape
        if not n_features:
            raise ValueError(
                f"X has 0 feature(s) (shape={X.shape}) while a minimum of 1 is required."
            )
        features = {k: [v] if np.isscalar(v) else v for k, v in self.labeled_features.items()}
        named = set(() if self.classes is None else self.classes).union(*features.values())
        known = known_labels(labels, n, named)
        number = self._number_classes(named | set(known.values()))
        check_memory(X.shape, len(number))

        reference = np.zeros((len(features), len(number)))
        for k, (column, told) in enumerate(features.items()):
            reference[k] = self._reference(column, told, number, n_features)
        by_name = [not isinstance(told, Mapping) for told in features.values()]
        reference[by_name] = schapire_distributions(reference[by_name] > 0, self.q_maj)
        present = presence(X, list(features))
        _check_occurrences(present, list(features), required=not known)
        term = ge_term(present, reference)
        if known:
            targets = np.zeros((n, len(number)))
            targets[list(known), [number[name] for name in known.values()]] = 1
            term = sum_terms(term, likelihood_term(targets))

        shared = "prior_variance", "tol", "max_iter", "verbose"
        options = {name: getattr(self, name) for name in shared}
        theta, report = train(X, term, len(number), bias=self.fit_intercept, **options)
        _warn_unless_converged(report)
        self._remember_columns(given)
        self.classes_, self.n_features_in_ = np.array(list(number)), n_features
        self.convergence_, self.n_iter_ = report, report.iterations
        self.coef_ = theta[:n_features].T
        self.intercept_ = theta[-1] if self.fit_intercept else np.zeros(len(number))
        return self

    def decision_function(self, X: Any) -> Array:
        """The scores, (n, L), also for two classes unless `flat_decision` is set."""
        self._check_fitted()
        self._check_columns(X)
        X = as_sparse(X)
        if X.shape[1] != self.n_features_in_:
            wanted = f"GEClassifier is expecting {self.n_features_in_} features as input"
            raise ValueError(f"X has {X.shape[1]} features, but {wanted}")
        check_memory((X.shape[0], 0), len(self.classes_))
        return self._flattened(scores_of(X, self.coef_.T) + self.intercept_)

    def _number_classes(self, names: set[Any]) -> dict[Any, int]:
        if not all(isinstance(name, str) for name in names) and not all(map(_is_whole, names)):
            raise ValueError(
                "classes must be all strings or all whole numbers; write a distribution as "
                f"{{class: probability}}. Found {', '.join(sorted(map(repr, names)))}"
            )
        if len(names) < 2:
            remedy = "label more features, or name the others in classes="
            raise ValueError(f"at least two classes are needed, not {sorted(names)}: {remedy}")
        return {name: y for y, name in enumerate(sorted(names))}

    def _reference(self, column: int, told: Any, number: dict[Any, int], n_features: int) -> Array:
        """The feature's own distribution, or else a 1 for each of its classes."""
        if not (isinstance(column, int | np.integer) and 0 <= column < n_features):
            remedy = f"give a column's number, from 0; X has {n_features} feature(s)"
            raise ValueError(f"labelled feature {column!r} is out of range: {remedy}")
        if not len(told):
            raise ValueError(f"labelled feature {column} has no class")
        if not 0 < self.q_maj <= 1:
            raise ValueError(f"q_maj must be above 0 and at most 1, not {self.q_maj}")
        row, named = np.zeros(len(number)), [number[name] for name in told]
        if not isinstance(told, Mapping):
            row[named] = 1
            return row
        row[named] = list(told.values())
        if not (row.min() >= 0 and abs(row.sum() - 1) < 1e-6):
            rule = "must be non-negative and sum to one"
            raise ValueError(f"the distribution of feature {column} {rule}: {told}")
        return row


# Checks. The kernels trust their arguments, so everything passes through here first.

MEMORY_LIMIT = 8e9  # bytes of working arrays; a larger problem is refused
TINY = 1e-300  # makes 0 / 0 zero, where p̂ rules a class out and its p̃ underflows


class TooLarge(ValueError):
    """A problem is past a limit on its size."""


def as_sparse(X: Any, name: str = "X") -> Sparse:
    if not sparse.issparse(X):
        X = np.asarray(X)
    if X.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must be a matrix of real numbers")
    if X.ndim != 2 or X.dtype.kind not in "biufO":
        found = f"{name} must be a matrix of real numbers, not {X.ndim}-D {X.dtype}"
        raise ValueError(f"{found}. Reshape your data to documents by features")
    if sparse.issparse(X):
        try:
            X = _with_sound_indices(X)
        except (ValueError, IndexError, OverflowError) as error:
            raise ValueError(f"{name} is a damaged sparse matrix: {error}") from None
    X = sparse.csr_array(X.astype(float, copy=False))
    if not np.isfinite(X.data).all():
        raise ValueError(f"{name} contains NaN or infinity")
    return X


def _with_sound_indices(X: Any) -> Any:
    """X, checked before any conversion, because SciPy's own loops trust the indices too."""
    if X.format == "coo":  # these constructors check
        X = sparse.coo_array((X.data, (X.row, X.col)), X.shape)
    elif X.format == "dia":
        X = sparse.dia_array((X.data, X.offsets), X.shape)
    elif X.format == "lil" and list(map(len, X.rows)) != list(map(len, X.data)):
        raise ValueError("its rows and data differ in length")
    if X.format not in ("csr", "csc", "bsr"):
        X = X.tocsr()
    if (np.diff(X.indptr) < 0).any():
        raise ValueError("its indptr decreases")
    X.check_format()
    return X


def _column_names(X: Any) -> list[str]:
    """The names of a data frame's columns, if they are all strings."""
    names = list(getattr(X, "columns", []))
    return names if all(isinstance(name, str) for name in names) else []


def _one_hot(y: Any, n: int, n_classes: int) -> Array:
    y = np.asarray(y)
    if y.shape != (n,) or (n and y.dtype.kind not in "iu"):
        raise ValueError(f"y must have a class number for each of the {n} documents")
    n_classes = n_classes or y.max(initial=0) + 1
    if n and not 0 <= y.min() <= y.max() < n_classes:
        raise ValueError(f"y has classes from {y.min()} to {y.max()}, not 0 to {n_classes - 1}")
    return np.eye(n_classes)[y.astype(int)]


def _memory(shape: tuple[int, int], n_classes: int, vector_rows: float) -> float:
    """Bytes for the tables of scores, θ, and the optimiser's vectors."""
    n, n_features = shape
    rows = 7 * n + 2 * n_features + (2 * kernels.HISTORY + 4) * vector_rows
    return 8 * (n_classes * rows + n_features)


def check_memory(shape: tuple[int, int], n_classes: int, vector_rows: int = 0) -> None:
    if (needed := _memory(shape, n_classes, vector_rows)) > MEMORY_LIMIT:
        raise TooLarge(
            f"{shape[0]:,} documents, {shape[1]:,} features and {n_classes:,} classes need about "
            f"{needed / 1e9:,.1f} GB of memory, and the limit is {MEMORY_LIMIT / 1e9:g} GB: use "
            "fewer documents, drop rare features, merge classes, or raise gefl.MEMORY_LIMIT"
        )


def _warn_unless_converged(report: Convergence) -> None:
    if not report.converged:
        warnings.warn(f"training did not converge: {report.reason}", ConvergenceWarning, 3)


def _checked_theta(theta: Array, X: Sparse) -> Array:
    if np.ndim(theta) != 2 or len(theta) - X.shape[1] not in (0, 1):
        raise ValueError(f"X has {X.shape[1]} features, but theta has shape {np.shape(theta)}")
    return np.ascontiguousarray(theta, float)


def _checked_constraints(present: Any, reference: Any, weights: Any) -> tuple[Sparse, Array, Array]:
    """The features that have a weight and a document. For the others, Equation 1 is undefined."""
    present, reference = as_sparse(present, "present"), np.asarray(reference, float)
    if reference.ndim != 2 or len(reference) != present.shape[1]:
        raise ValueError(f"reference needs a row for each of present's {present.shape[1]} columns")
    if np.shape(weights) not in ((), (1,), (len(reference),)):
        raise ValueError(f"weights must be one number, or {len(reference)}: one for each feature")
    weights = np.broadcast_to(weights, len(reference))
    kept = np.flatnonzero((present.sum(axis=0) > 0) & (weights != 0))
    return present[:, kept], reference[kept], weights[kept]


def _for_scores_of_shape(shape: tuple[int, ...], term: Term) -> Term:
    def checked(scores: Array) -> tuple[float, Array]:
        if scores.shape[: len(shape)] != shape:
            built = f"the term was built for documents and classes {shape}"
            raise ValueError(f"terms: {built}, but X and n_classes give {scores.shape}")
        return term(scores)

    return checked


def _checked_term(term: Term) -> Term:
    def checked(scores: Array) -> tuple[float, Array]:
        value, derivative = term(scores)
        if np.shape(derivative) != scores.shape:
            found = f"a term's derivative has shape {np.shape(derivative)}"
            raise ValueError(f"terms: {found}, and must have the scores' shape, {scores.shape}")
        return value, np.ascontiguousarray(derivative, float)

    return checked


def _checked_terms(terms: Iterable[Term]) -> list[Term]:
    if checked := list(map(_checked_term, terms)):
        return checked
    raise ValueError("terms is empty: give at least one term, such as ge_term(...)")


def _check_occurrences(present: Sparse, columns: list[int], required: bool) -> None:
    if required and not present.nnz:
        where = f"any of the {present.shape[0]} documents"
        raise ValueError(f"no labelled feature occurs in {where}: {columns}")
    if unseen := [int(columns[k]) for k in np.flatnonzero(present.sum(axis=0) == 0)]:
        message = f"labelled features that occur in no document are ignored: columns {unseen}"
        warnings.warn(message, stacklevel=3)


def known_labels(labels: Any, n_documents: int, classes: Iterable[Any] = ()) -> dict[int, Any]:
    """{row: class} from one label a document. None, NaN and pandas' NA are gaps.

    So is scikit-learn's -1, unless it is among the `classes`, or is the only rival of a lone one.
    """
    if labels is None:
        return {}
    remedy = "give one for each document, and None where it is unknown"
    if isinstance(labels, Mapping):
        raise ValueError(f"labels must be a sequence: {remedy}")
    labels = list(labels)
    if len(labels) != n_documents:
        raise ValueError(f"there are {len(labels)} labels for {n_documents} documents: {remedy}")
    known = {row: label for row, label in enumerate(labels) if not is_missing(label)}
    for row, label in known.items():
        if isinstance(label, float) and label.is_integer():  # gaps make pandas' integers floats
            known[row] = int(label)
    names = set(map(str, classes))
    is_rival = len(names) < 2 and len(names.union(map(str, known.values()))) == 2
    if "-1" in names or is_rival:
        return known
    return {row: label for row, label in known.items() if str(label) not in ("-1", "-1.0")}


def is_missing(value: Any) -> bool:
    if isinstance(value, str):  # the usual case, for which NumPy's test is slow
        return False
    return value is None or type(value).__name__ == "NAType" or bool(np.any(value != value))


def _is_whole(value: Any) -> bool:
    return isinstance(value, int | float | np.number | np.bool_) and float(value).is_integer()
