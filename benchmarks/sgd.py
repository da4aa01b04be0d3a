"""Race taut's SGD against scikit-learn's, and its mini-batches against PyTorch if that is installed."""

import argparse
import timeit
import warnings
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.linear_model import SGDClassifier, SGDRegressor

import taut
from benchmarks.data import Source
from benchmarks.problem import EPOCHS, Problem
from benchmarks.race import duration, log
from benchmarks.report import environment, table

ALPHA = 1e-4  # scikit-learn's default, for which its schedules were chosen.
BATCH, RATE = 32, 0.01
PEER_LOSSES = {"logistic": "log_loss", "hinge": "hinge", "squared": "squared_error"}


def _as_values(X: Any, y: np.ndarray) -> tuple[Any, np.ndarray]:
    return X, 2.0 * y - 1.0


INPUTS: dict[str, Callable[[Source], Problem]] = {
    "logistic, dense": lambda s: Problem(*s.classes(100_000, 200), "logistic", ALPHA),
    "hinge, dense": lambda s: Problem(*s.classes(300_000, 50), "hinge", ALPHA),
    "squared, dense": lambda s: Problem(*s.regression(100_000, 200), "squared", ALPHA),
    "squared, narrow": lambda s: Problem(*s.regression(1_000_000, 10), "squared", ALPHA),
    "logistic, text": lambda s: Problem(*s.text(100_000, 100_000), "logistic", ALPHA),
    "hinge, text": lambda s: Problem(*s.text(100_000, 100_000), "hinge", ALPHA),
    "squared, text": lambda s: Problem(*_as_values(*s.text(100_000, 100_000)), "squared", ALPHA),
    "logistic, news20": lambda s: Problem(*s.news20(binary=True), "logistic", ALPHA),
    "hinge, news20": lambda s: Problem(*s.news20(binary=True), "hinge", ALPHA),
}


def best_seconds(call: Callable[[], Any], repeat: int = 3) -> float:
    return min(timeit.repeat(call, number=1, repeat=repeat))


def fit_taut(problem: Problem, **options: Any) -> Any:
    return problem.estimator().set_params(solver=taut.solvers.SGD(**options)).fit(problem.X, problem.y)


def against_scikit_learn(problem: Problem) -> list[str]:
    """All of `fit` is timed, certificate included, at the fewest epochs that reach the peer's objective."""
    kind = SGDRegressor if problem.is_regression else SGDClassifier
    peer = kind(PEER_LOSSES[problem.loss], alpha=problem.alpha, max_iter=EPOCHS, tol=None, random_state=0)
    theirs = best_seconds(lambda: peer.fit(problem.X, problem.y))
    goal = problem.objective(peer)
    for epochs in range(1, 10 * EPOCHS):
        if (reached := problem.objective(model := fit_taut(problem, epochs=epochs))) <= goal:
            ours = best_seconds(lambda epochs=epochs: fit_taut(problem, epochs=epochs))
            figures = [f"{goal:.5g}", duration(theirs), f"{reached:.5g}", f"{model.certificate_.gap:.1g}"]
            return [problem.shape, *figures, str(epochs), duration(ours), f"{theirs / ours:.1f}"]
    return [problem.shape, f"{goal:.5g}", duration(theirs), "not reached", "", "", "", ""]


def torch_epoch(problem: Problem) -> None:
    import torch

    X, y = torch.from_numpy(problem.X), torch.from_numpy(problem.y)
    binary = problem.n_classes == 2
    layer = torch.nn.Linear(X.shape[1], 1 if binary else problem.n_classes, dtype=X.dtype)
    loss = torch.nn.BCEWithLogitsLoss() if binary else torch.nn.CrossEntropyLoss()
    y = y[:, None].to(X.dtype) if binary else y
    optimizer = torch.optim.SGD(layer.parameters(), lr=RATE, weight_decay=problem.alpha)
    for rows in torch.randperm(len(X)).split(BATCH):
        optimizer.zero_grad()
        loss(layer(X[rows]), y[rows]).backward()
        optimizer.step()


def against_torch(problem: Problem) -> list[str]:
    """taut's epoch is a fifth of a whole fit of five."""
    theirs = best_seconds(lambda: torch_epoch(problem), repeat=2)
    ours = best_seconds(lambda: fit_taut(problem, learning_rate=RATE, batch_size=BATCH, epochs=5)) / 5
    return [problem.shape, duration(theirs), duration(ours), f"{theirs / ours:.1f}"]


def with_empty_columns(problem: Problem, columns: int) -> list[str]:
    X = sparse.csr_matrix(problem.X, shape=(len(problem.y), columns))
    wide = Problem(X, problem.y, problem.loss, problem.alpha)
    fit_taut(wide, epochs=1)
    return [wide.shape, duration(fit_taut(wide, batch_size=1, epochs=5).history_[-1].seconds / 5)]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.sgd", description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="share of the rows to use")
    source = Source(scale=parser.parse_args().scale)
    warnings.simplefilter("ignore")
    lines = []
    for name, make in INPUTS.items():
        try:
            lines.append([name, *against_scikit_learn(make(source))])
            log(" | ".join(lines[-1]))
        except FileNotFoundError:
            log(f"{name}: skipped, its file is not in {source.directory}")
    header = ["scikit-learn's objective", "its time", "taut's objective", "gap", "epochs", "time", "ratio"]
    print(environment(["sklearn"]), table(["input", "shape", *header], lines), sep="\n\n", end="\n\n")
    text = INPUTS["logistic, text"](source)
    lines = [with_empty_columns(text, factor * text.X.shape[1]) for factor in (1, 10)]
    print(table(["shape", "epoch at batch size 1"], lines), end="\n\n")
    if find_spec("torch") is None:
        log("torch is not installed: skipped")
        return
    shapes = [(100_000, 200, 2), (100_000, 50, 10)]
    lines = [against_torch(Problem(*source.classes(*shape), "logistic", ALPHA)) for shape in shapes]
    print(table(["shape", "PyTorch epoch", "taut epoch", "ratio"], lines))


if __name__ == "__main__":
    main()
