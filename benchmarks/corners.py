"""Every loss and penalty on shapes that are far from the usual."""

from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks import fields
from benchmarks.data import Data, Source
from benchmarks.problem import REGRESSION_LOSSES, Problem
from benchmarks.row import Row

# Of a source, and whether the targets are classes.
Shape = Callable[[Source, bool], Data]
LOSSES = ("squared", "huber", "absolute", "logistic", "hinge", "squared_hinge")
CLASSIFYING = LOSSES[3:]
ON_LABELS = ("squared", *CLASSIFYING)


def dense(n: int, d: int, n_classes: int = 2) -> Shape:
    return lambda s, classes: s.classes(n, d, n_classes) if classes else s.regression(n, d, outliers=0.1)


def text(n: int, d: int) -> Shape:
    def make(source: Source, classes: bool) -> Data:
        X, y = source.text(n, d)
        return X, y if classes else 3.0 * y + np.random.default_rng(source.seed).standard_t(3, len(y))

    return make


def unscaled(source: Source, classes: bool) -> Data:
    X, y = USUAL(source, classes)
    rng = np.random.default_rng(source.seed)
    return (X + rng.normal(scale=5, size=X.shape[1])) * 10 ** rng.uniform(-2, 4, X.shape[1]), y


def in_order(source: Source, classes: bool) -> Data:
    X, y = USUAL(source, classes)
    order = np.lexsort([X[:, 0], y])
    return X[order], y[order]


def rare(source: Source, _: bool) -> Data:
    X, scores = source.regression(500_000, 20)
    return X, (scores > np.quantile(scores, 0.9999)).astype(int)


def nearly_separable(source: Source, _: bool) -> Data:
    X, y = source.separable(50_000, 40)
    y[::5000] ^= 1
    return X, y


def single(source: Source, classes: bool) -> Data:
    X, y = USUAL(source, classes)
    return X.astype(np.float32).astype(np.float64), y


def real(load: Callable[[Source], Data]) -> Shape:
    """The first class against the others. Least squares fits the same labels."""

    def make(source: Source, classes: bool) -> Data:
        X, y = load(source)
        return X, (y > 0).astype(int if classes else float)

    return make


USUAL = dense(50_000, 40)


def _problem(shape: Shape, loss: str, l1: bool, source: Source, **options: object) -> Problem:
    """The L1 penalty is by default a twentieth of what would leave least squares no coefficient."""
    X, y = shape(source, loss not in REGRESSION_LOSSES)
    if l1 and "alpha" not in options:
        signal = (y > np.median(y)) if loss in REGRESSION_LOSSES else (y == 0)
        options["alpha"] = 0.05 * float(np.abs((signal - signal.mean()) @ X).max()) / len(y)
    # The fast peers would penalise a hinge's intercept.
    return Problem(X, y, loss, l1_ratio=float(l1), fit_intercept=loss != "hinge", **options)


def _row(title: str, shape: Shape, losses: tuple[str, ...] = LOSSES, **options: object) -> Row:
    inputs = {
        f"{title}: {loss.replace('_', ' ')} {'L1' if l1 else 'L2'}": partial(
            _problem, shape, loss, l1, **options
        )
        for loss in losses
        for l1 in (False, True)
    }
    return Row(title, 2, fields.for_any, inputs)


ROWS = [
    _row("50 rows", dense(50, 10)),
    _row("1,000 × 100", dense(1000, 100)),
    _row("600 × 500", dense(600, 500)),
    _row("1,000 × 5,000, sparse", text(1000, 5000)),
    _row("ten million rows", dense(10_000_000, 10)),
    _row("5,000 columns, wide", dense(1000, 5000)),
    _row("5,000 columns, tall", dense(15_000, 5000)),
    _row("a million sparse columns", text(20_000, 1_000_000)),
    _row("200 classes", dense(10_000, 30, 200), CLASSIFYING),
    _row("alpha 1e-10", USUAL, alpha=1e-10),
    _row("alpha 10", USUAL, alpha=10.0),
    _row("alpha 1e-10, sparse", text(5000, 20_000), alpha=1e-10),
    _row("alpha 10, sparse", text(20_000, 50_000), alpha=10.0),
    _row("unscaled columns", unscaled),
    _row("sorted rows", in_order),
    _row("1 positive in 10,000", rare, CLASSIFYING),
    _row("nearly separable", nearly_separable, CLASSIFYING),
    _row("float32", single, storage=("C", "float32")),
    _row("Fortran order", USUAL, storage=("F", "float64")),
    _row("dataframe", USUAL, storage=("frame", "float64")),
    _row("spambase", real(lambda s: s.table("spambase.csv.gz", "type")), ON_LABELS),
    _row("dna", real(lambda s: s.densified("dna.svm.gz")), ON_LABELS),
    _row("a9a, sparse", real(lambda s: s.libsvm("a9a.svm.gz")), ON_LABELS),
    _row("polarity, sparse", real(lambda s: s.libsvm("polarity.svm.gz")), ON_LABELS),
]
