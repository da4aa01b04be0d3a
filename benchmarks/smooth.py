"""The rows for smooth losses with an L2 penalty or none."""

from benchmarks import fields
from benchmarks.problem import Problem
from benchmarks.row import Inputs, Row

LOGISTIC: Inputs = {
    "logistic 100k x 200": lambda s: Problem(*s.classes(100_000, 200), "logistic"),
    "logistic 300k x 50": lambda s: Problem(*s.classes(300_000, 50), "logistic"),
    "logistic 1M x 10": lambda s: Problem(*s.classes(1_000_000, 10), "logistic"),
    "logistic 1M x 100": lambda s: Problem(*s.classes(1_000_000, 100), "logistic"),
    "logistic flights": lambda s: Problem(*s.flights(binary=True), "logistic"),
}
PIECEWISE_QUADRATIC: Inputs = {
    "huber 100k x 200": lambda s: Problem(*s.regression(100_000, 200, outliers=0.1), "huber"),
    "huber 1M x 50": lambda s: Problem(*s.regression(1_000_000, 50, outliers=0.1), "huber"),
    "huber flights": lambda s: Problem(*s.flights(), "huber"),
    "squared hinge 100k x 200": lambda s: Problem(*s.classes(100_000, 200), "squared_hinge"),
    "squared hinge 1M x 10": lambda s: Problem(*s.classes(1_000_000, 10), "squared_hinge"),
}
SOFTMAX: Inputs = {
    "softmax 100k x 50": lambda s: Problem(*s.classes(100_000, 50, 10), "logistic"),
    "softmax 30k x 100": lambda s: Problem(*s.classes(30_000, 100, 26), "logistic"),
    "softmax letter": lambda s: Problem(*s.letter(), "logistic"),
    "softmax mnist": lambda s: Problem(*s.mnist(), "logistic"),
}
TEXT: Inputs = {
    "logistic news20": lambda s: Problem(*s.news20(binary=True), "logistic"),
    "softmax news20": lambda s: Problem(*s.news20(), "logistic"),
    "logistic zipf": lambda s: Problem(*s.text(100_000, 100_000), "logistic"),
    "softmax zipf": lambda s: Problem(*s.text(100_000, 100_000, 5), "logistic"),
}
SMALL: Inputs = {
    "logistic heart_scale": lambda s: Problem(*s.densified("heart_scale.svm"), "logistic"),
    "logistic breast_cancer": lambda s: Problem(*s.sample("breast_cancer"), "logistic"),
    "softmax wine": lambda s: Problem(*s.sample("wine"), "logistic"),
    "ridge diabetes": lambda s: Problem(*s.sample("diabetes"), "squared"),
}
LEAST_SQUARES: Inputs = {
    "least squares 1M x 10": lambda s: Problem(*s.regression(1_000_000, 10), "squared", alpha=0.0),
    "least squares flights": lambda s: Problem(*s.flights(), "squared", alpha=0.0),
    "ridge 100k x 200": lambda s: Problem(*s.regression(100_000, 200), "squared"),
    "ridge 1M x 100": lambda s: Problem(*s.regression(1_000_000, 100), "squared"),
}

ROWS = [
    Row("logistic, dense", 8, fields.smooth, LOGISTIC),
    Row("Huber; squared hinge", 15, fields.smooth, PIECEWISE_QUADRATIC),
    Row("softmax, dense", 5, fields.smooth, SOFTMAX),
    Row("logistic and softmax, sparse text", 3, fields.smooth, TEXT),
    Row("a few hundred rows", 3, fields.smooth, SMALL),
    Row("least squares and ridge, tall", 2, fields.smooth, LEAST_SQUARES),
]
