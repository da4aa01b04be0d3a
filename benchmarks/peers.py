"""The peers' solvers, each given taut's objective in its own parameters."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache, partial
from importlib import import_module
from itertools import permutations
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy.optimize import minimize
from sklearn import linear_model, svm
from sklearn.naive_bayes import BernoulliNB, MultinomialNB

from benchmarks.contestant import Solver
from benchmarks.problem import EPOCHS, Order, Problem

# Only the tolerance or the deadline should stop a fit.
MAX_ITER = 100_000


def linear(coef: Any, intercept: Any = 0.0) -> SimpleNamespace:
    return SimpleNamespace(coef_=coef, intercept_=intercept)


def _scaled(method: str, scaling: float) -> str:
    return method if scaling == 1 else f"{method} intercept_scaling={scaling}"


def _models(package: str) -> Any:
    """The module with the package's estimators in scikit-learn's style."""
    return import_module(package if package == "celer" else f"{package}.linear_model")


def logistic_regression(
    method: str, package: str = "sklearn", dual: bool = False, scaling: int = 1
) -> Solver:
    def fit(p: Problem, tol: float, _: int) -> Any:
        model = _models(package).LogisticRegression(
            C=p.C,
            l1_ratio=p.l1_ratio,
            solver=method,
            dual=dual,
            intercept_scaling=scaling,
            tol=tol,
            max_iter=MAX_ITER,
            random_state=0,
        )
        return model.fit(p.X, p.y)

    threaded = method not in ("liblinear", "sag", "saga")
    # These measure their tolerance so that one above 1 can be enough.
    loosest_tol = 1e3 if package == "sklearnex" else 10.0 if dual else 1.0
    name = _scaled(method + " dual" * dual, scaling)
    return Solver(package, name, fit, loosest_tol=loosest_tol, threaded=threaded)


def linear_svc(dual: bool, scaling: int = 1) -> Solver:
    def fit(p: Problem, tol: float, _: int) -> Any:
        model = svm.LinearSVC(
            penalty="l1" if p.l1_ratio else "l2",
            loss=p.loss,
            C=p.C,
            dual=dual,
            fit_intercept=p.fit_intercept,
            intercept_scaling=scaling,
            tol=tol,
            max_iter=100 * MAX_ITER,
            random_state=0,
        )
        return model.fit(p.X, p.y)

    return Solver("sklearn", _scaled("LinearSVC" + " dual" * dual, scaling), fit, threaded=False)


def least_squares(package: str) -> Solver:
    def fit(p: Problem, *_: float) -> Any:
        return _models(package).LinearRegression().fit(p.X, p.y)

    return Solver(package, "LinearRegression", fit, has_tol=False)


def ridge(method: str, package: str = "sklearn") -> Solver:
    def fit(p: Problem, tol: float, _: int) -> Any:
        model = _models(package).Ridge(alpha=p.alpha * len(p.y), solver=method, tol=tol, random_state=0)
        return model.fit(p.X, p.y)

    return Solver(package, f"Ridge {method}", fit, has_tol=method not in ("auto", "cholesky", "svd"))


def cyanure(method: str) -> Solver:
    def fit(p: Problem, tol: float, threads: int) -> Any:
        from cyanure.estimators import Classifier, Regression

        # Its squared hinge is half of ours, and it allocates a record for every possible iteration.
        alpha = p.alpha / 2 if p.loss == "squared_hinge" else p.alpha
        build = Regression if p.is_regression else partial(Classifier, loss=p.loss)
        model = build(
            penalty="l1" if p.l1_ratio else "l2",
            lambda_1=alpha,
            solver=method,
            tol=tol,
            max_iter=2000,
            duality_gap_interval=2,
            n_threads=threads,
            verbose=False,
        ).fit(p.X, p.y)
        return linear(model.coef_.T, model.intercept_)

    # Its duality gap can still exceed 1 when the fit is accurate enough.
    return Solver("cyanure", method, fit, loosest_tol=1e3)


def snapml(dual: bool, scaling: int = 1) -> Solver:
    def fit(p: Problem, tol: float, threads: int) -> Any:
        import snapml

        if p.loss in ("hinge", "squared_hinge"):
            build = partial(snapml.SupportVectorMachine, loss=p.loss)
        else:
            kind = snapml.LinearRegression if p.is_regression else snapml.LogisticRegression
            build = partial(kind, dual=dual, penalty="l1" if p.l1_ratio else "l2")
        model = build(
            regularizer=p.alpha * len(p.y),
            fit_intercept=p.fit_intercept,
            intercept_scaling=float(scaling),
            tol=tol,
            max_iter=MAX_ITER,
            n_jobs=threads,
            random_state=1,
        )
        model.fit(p.X, p.y)
        return model

    method = _scaled("dual" if dual else "primal", scaling)
    return Solver("snapml", method, fit, order="C" if dual else "F", dtype="float32")


def glum(method: str) -> Solver:
    def fit(p: Problem, tol: float, _: int) -> Any:
        from glum import GeneralizedLinearRegressor

        model = GeneralizedLinearRegressor(
            family="normal" if p.is_regression else "binomial",
            alpha=p.alpha,
            l1_ratio=p.l1_ratio,
            solver=method,
            gradient_tol=tol,
            max_iter=1000,
        )
        return model.fit(p.X, p.y)

    return Solver("glum", method, fit, order="F")


def skglm(method: str) -> Solver:
    def fit(p: Problem, tol: float, _: int) -> Any:
        from skglm import GeneralizedLinearEstimator, datafits, penalties, solvers

        datafit = {
            "squared": datafits.Quadratic(),
            "logistic": datafits.Logistic(),
            "huber": datafits.Huber(1.0),
        }
        penalty = penalties.L1_plus_L2(p.alpha, p.l1_ratio)
        # Without an L1 term every column is active, and growing the working set only wastes time.
        solver = getattr(solvers, method)(tol=tol, max_iter=1000, p0=10 if p.l1_ratio else p.X.shape[1])
        return GeneralizedLinearEstimator(datafit[p.loss], penalty, solver).fit(p.X, p.y)

    return Solver("skglm", method, fit, order="F", compiles=True)


def scipy_huber(order: Order) -> Solver:
    def fit(p: Problem, tol: float, _: int) -> Any:
        def value_and_gradient(theta: np.ndarray) -> tuple[float, np.ndarray]:
            w, n = theta[:-1], len(p.y)
            r = p.X @ w + theta[-1] - p.y
            slope = np.clip(r, -1, 1)
            value = (slope @ r - slope @ slope / 2) / n + p.alpha / 2 * w @ w
            return value, np.append(slope @ p.X / n + p.alpha * w, slope.mean())

        start, options = np.zeros(p.X.shape[1] + 1), {"gtol": tol, "ftol": 0, "maxcor": 30}
        theta = minimize(value_and_gradient, start, jac=True, method="L-BFGS-B", options=options).x
        return linear(theta[:-1], theta[-1])

    return Solver("scipy", f"L-BFGS-B {order} order", fit, order=order)


def rehline(scaling: int = 10) -> Solver:
    """Its intercept is a penalised column of this size."""

    def fit(p: Problem, tol: float, _: int) -> Any:
        from rehline import plqERM_ElasticNet, plqERM_Ridge

        loss, y = ({"name": "MAE"}, p.y) if p.is_regression else ({"name": "svm"}, 2.0 * p.y - 1)
        X = np.column_stack([p.X, np.full(len(y), scaling)]) if p.fit_intercept else p.X
        build = partial(plqERM_ElasticNet, l1_ratio=min(p.l1_ratio, 0.999)) if p.l1_ratio else plqERM_Ridge
        w = build(loss, C=p.C, tol=tol, max_iter=100 * MAX_ITER).fit(X, y).coef_
        return linear(w[:-1], scaling * w[-1]) if p.fit_intercept else linear(w)

    return Solver("rehline", "", fit, threaded=False)


def liblinear(method: int) -> Solver:
    """LIBLINEAR's own package, which unlike scikit-learn's copy can leave the intercept unpenalised."""

    @cache
    def converted(p: Problem) -> Any:
        from liblinear.liblinear import problem

        return problem(2 * p.y - 1, p.X)

    def fit(p: Problem, tol: float, _: int) -> Any:
        from liblinear.liblinearutil import train

        model = train(converted(p), f"-q -s {method} -c {p.C} -e {tol}" + " -B 1 -R" * p.fit_intercept)
        d = p.X.shape[1]
        w = np.ctypeslib.as_array(model.w, (d + p.fit_intercept,)) * model.get_labels()[0]
        return linear(w[:d], w[d:])

    return Solver("liblinear", f"-s {method}", fit, threaded=False)


def one_vs_rest(solver: Solver) -> Solver:
    """A binary solver without intercept, with a class to each thread."""

    def fit(p: Problem, tol: float, threads: int) -> Any:
        def against_rest(k: int) -> np.ndarray:
            return np.ravel(solver.fit(replace(p, y=(p.y == k).astype(int)), tol, 1).coef_)

        with ThreadPoolExecutor(threads) as pool:
            return linear(list(pool.map(against_rest, range(p.n_classes))))

    return replace(solver, method=f"{solver.method} by class".strip(), fit=fit, threaded=True)


def svc() -> Solver:
    def fit(p: Problem, tol: float, _: int) -> Any:
        return svm.SVC(kernel="linear", C=1e10, tol=tol, cache_size=2000).fit(p.X, p.y)

    return Solver("sklearn", "SVC", fit, threaded=False)


def clarabel() -> Solver:
    """The binary hard margin, or the Weston–Watkins hinge without intercept."""

    def fit(p: Problem, tol: float, threads: int) -> Any:
        import cvxpy as cp

        hard = p.loss == "hard_margin"
        W, b = cp.Variable(p.X.shape[1] if hard else (p.n_classes, p.X.shape[1])), cp.Variable()
        cost, constraints = cp.sum_squares(W) / 2, []
        if hard:
            constraints.append(cp.multiply(2 * p.y - 1, p.X @ W + b) >= 1)
        else:
            for k, j in permutations(range(p.n_classes), 2):
                cost += p.C * cp.sum(cp.pos(1 - p.X[p.y == k] @ (W[k] - W[j])))
        program = cp.Problem(cp.Minimize(cost), constraints)
        program.solve("CLARABEL", tol_gap_abs=0, tol_gap_rel=tol, tol_feas=tol, max_threads=threads)
        return linear(W.value, b.value)

    return Solver("cvxpy", "Clarabel", fit)


def program(solver: str) -> Solver:
    """The absolute loss or the binary hinge, under any penalty."""

    def fit(p: Problem, tol: float, _: int) -> Any:
        import cvxpy as cp

        w, b = cp.Variable(p.X.shape[1]), cp.Variable()
        scores = p.X @ w + b * p.fit_intercept
        losses = cp.abs(scores - p.y) if p.is_regression else cp.pos(1 - cp.multiply(2 * p.y - 1, scores))
        penalty = cp.norm1(w) if p.l1_ratio else cp.sum_squares(w) / 2
        options = {"tol_gap_abs": 0, "tol_gap_rel": tol, "tol_feas": tol} if solver == "Clarabel" else {}
        cp.Problem(cp.Minimize(p.C * cp.sum(losses) + penalty)).solve(solver.upper(), **options)
        return linear(w.value, b.value)

    return Solver("cvxpy", solver, fit, has_tol=solver == "Clarabel", threaded=False)


def statsmodels_quantile(order: Order) -> Solver:
    @cache
    def with_ones(p: Problem) -> np.ndarray:
        return np.asarray(np.column_stack([p.X, np.ones(len(p.y))]), order=order)

    def fit(p: Problem, tol: float, _: int) -> Any:
        from statsmodels.regression.quantile_regression import QuantReg

        theta = QuantReg(p.y, with_ones(p)).fit(p.quantile, vcov="iid", p_tol=tol).params
        return linear(theta[:-1], theta[-1])

    return Solver("statsmodels", f"QuantReg {order} order", fit)


def quantile_regressor(method: str) -> Solver:
    def fit(p: Problem, *_: float) -> Any:
        return linear_model.QuantileRegressor(quantile=p.quantile, alpha=p.alpha / 2, solver=method).fit(
            p.X, p.y
        )

    return Solver("sklearn", f"QuantileRegressor {method}", fit, has_tol=False, threaded=False)


def elastic_net(package: str = "sklearn", gram: bool = False) -> Solver:
    def fit(p: Problem, tol: float, _: int) -> Any:
        options = {"precompute": True} if gram else {}
        model = _models(package).ElasticNet(
            p.alpha, l1_ratio=p.l1_ratio, tol=tol, max_iter=MAX_ITER, **options
        )
        return model.fit(p.X, p.y)

    return Solver(package, "ElasticNet" + " precompute" * gram, fit, order="F")


def adelie(steps: int) -> Solver:
    """Its screening rules may gain from a path of penalties, which here ends at ours."""

    def fit(p: Problem, tol: float, threads: int) -> Any:
        from adelie import glm, grpnet, matrix

        state = grpnet(
            matrix.sparse(p.X, n_threads=threads) if p.is_sparse else p.X,
            (glm.gaussian if p.is_regression else glm.binomial)(p.y.astype(np.float64)),
            alpha=p.l1_ratio,
            lmda_path=p.alpha * 1.5 ** np.arange(steps)[::-1],
            tol=tol,
            irls_tol=tol,
            n_threads=threads,
            early_exit=False,
            progress_bar=False,
        )
        return linear(state.betas[-1].toarray(), state.intercepts[-1])

    return Solver("adelie", f"path of {steps}", fit, order="F")


def perceptron(shuffle: bool) -> Solver:
    def fit(p: Problem, *_: float) -> Any:
        return linear_model.Perceptron(max_iter=EPOCHS, tol=None, shuffle=shuffle).fit(p.X, p.y)

    return Solver("sklearn", f"Perceptron shuffle={shuffle}", fit, has_tol=False, threaded=False)


def naive_bayes() -> Solver:
    def fit(p: Problem, *_: float) -> Any:
        return (BernoulliNB(binarize=None) if p.loss == "bernoulli" else MultinomialNB()).fit(p.X, p.y)

    return Solver("sklearn", "naive Bayes", fit, has_tol=False)
