"""The rows for kinked losses and L1 penalties, and for the perceptron and naive Bayes."""

from benchmarks import fields
from benchmarks.data import Data
from benchmarks.problem import Problem, Procedure, sparse_regression
from benchmarks.row import Inputs, Row


def hinge(data: Data, multiclass: str = "joint") -> Problem:
    """Without an intercept, since the fast peers would penalise it."""
    return Problem(*data, "hinge", fit_intercept=False, multiclass=multiclass)


def presence(data: Data) -> Data:
    return data[0].sign(), data[1]


DENSE_HINGE: Inputs = {
    "hinge 10k x 100": lambda s: hinge(s.classes(10_000, 100)),
    "hinge 100k x 50": lambda s: hinge(s.classes(100_000, 50)),
    "hinge 1M x 10": lambda s: hinge(s.classes(1_000_000, 10)),
    "hinge letter": lambda s: hinge(s.letter(binary=True)),
}
QUANTILE: Inputs = {
    "absolute 300k x 10": lambda s: Problem(*s.regression(300_000, 10, outliers=0.1), "absolute", alpha=0.0),
    "quantile 0.9, 50k x 50": lambda s: Problem(
        *s.regression(50_000, 50, outliers=0.1), "quantile", alpha=0.0, quantile=0.9
    ),
    "absolute flights": lambda s: Problem(*s.flights(), "absolute", alpha=0.0),
}
PROGRAMS: Inputs = {
    "hard margin 10k x 20": lambda s: Problem(*s.separable(10_000, 20), "hard_margin"),
    "hard margin mnist, 0 and 1": lambda s: Problem(*s.mnist(n_digits=2), "hard_margin"),
    "Weston-Watkins 3k x 20": lambda s: hinge(s.classes(3_000, 20, 5)),
    "Weston-Watkins dna": lambda s: hinge(s.densified("dna.svm.gz")),
}
TEXT_HINGE: Inputs = {
    "hinge news20": lambda s: hinge(s.news20(binary=True)),
    "hinge zipf": lambda s: hinge(s.text(100_000, 100_000)),
    "one-vs-rest news20": lambda s: hinge(s.news20(), "ovr"),
}
LASSO: Inputs = {
    "lasso riboflavin, max/100": lambda s: sparse_regression(*s.table("riboflavin.csv.gz", "y"), 0.01),
    "lasso 1k x 10k, max/20": lambda s: sparse_regression(*s.regression(1_000, 10_000, every=200), 0.05),
    "elastic net 100k x 200, max/100": lambda s: sparse_regression(
        *s.regression(100_000, 200, every=5), 0.01, l1_ratio=0.5
    ),
    "lasso flights, max/1000": lambda s: sparse_regression(*s.flights(), 0.001),
}
L1_LOGISTIC: Inputs = {
    "L1 logistic news20": lambda s: Problem(*s.news20(binary=True), "logistic", l1_ratio=1.0),
    "L1 logistic polarity": lambda s: Problem(*s.libsvm("polarity.svm.gz"), "logistic", l1_ratio=1.0),
    "L1 logistic zipf": lambda s: Problem(*s.text(100_000, 100_000), "logistic", l1_ratio=1.0),
}
# No perceptron separates these inputs in its five epochs, so everyone runs them all.
PROCEDURES: Inputs = {
    "perceptron 300k x 50, 5 epochs": lambda s: Procedure(*s.classes(300_000, 50), "perceptron"),
    "perceptron news20, 5 epochs": lambda s: Procedure(*s.news20(binary=True), "perceptron"),
    "Bernoulli Bayes zipf": lambda s: Procedure(*presence(s.text(100_000, 100_000, 5)), "bernoulli"),
    "multinomial Bayes news20": lambda s: Procedure(*s.news20(), "multinomial"),
}

ROWS = [
    Row("hinge, dense", 20, fields.hinge, DENSE_HINGE),
    Row("absolute and quantile, tall", 10, fields.quantile, QUANTILE),
    Row("hard margin; Weston-Watkins, dense", 10, fields.programs, PROGRAMS),
    Row("hinge, sparse text", 2, fields.hinge, TEXT_HINGE),
    Row("lasso and elastic net", 2, fields.lasso, LASSO),
    Row("L1 logistic, sparse text", 2, fields.l1_logistic, L1_LOGISTIC),
    Row("perceptron; naive Bayes", 2, fields.procedures, PROCEDURES),
]
