"""Who races on a problem, the likely fastest first. The first also finds the optimum if taut cannot."""

from benchmarks import peers
from benchmarks.contestant import Solver
from benchmarks.peers import logistic_regression, ridge, snapml
from benchmarks.problem import Problem

CYANURE = [peers.cyanure(method) for method in ("catalyst-miso", "qning-miso", "qning-ista")]


def smooth(p: Problem) -> list[Solver]:
    if p.loss == "huber":
        return [peers.scipy_huber("F"), peers.scipy_huber("C"), peers.skglm("AndersonCD")]
    if p.loss == "squared_hinge":
        primal, dual = peers.linear_svc(dual=False, scaling=10), peers.linear_svc(dual=True)
        return [*CYANURE[:2], primal, CYANURE[2], snapml(dual=True), dual]
    if p.loss == "squared":
        return _least_squares(p)
    return _logistic(p) if p.n_classes == 2 else _softmax(p)


def _least_squares(p: Problem) -> list[Solver]:
    intel = ridge("auto", "sklearnex") if p.alpha else peers.least_squares("sklearnex")
    quick = [intel, ridge("cholesky"), ridge("lsqr"), ridge("sparse_cg"), peers.glum("irls-ls")]
    if not p.alpha:
        return [*quick, peers.least_squares("sklearn")]
    slow = [ridge(method) for method in ("svd", "sag", "saga")]
    return [*quick, *CYANURE, snapml(dual=False, scaling=10), *slow, peers.skglm("AndersonCD")]


def _logistic(p: Problem) -> list[Solver]:
    newton, lbfgs = logistic_regression("newton-cg"), [peers.glum("lbfgs"), logistic_regression("lbfgs")]
    dual = [
        solver
        for scaling in (1, 3)
        for solver in (
            snapml(dual=True, scaling=scaling),
            logistic_regression("liblinear", dual=True, scaling=scaling),
        )
    ]
    slow = [logistic_regression("liblinear", scaling=10), snapml(dual=False, scaling=10)]
    slow += [logistic_regression("sag"), logistic_regression("saga"), peers.skglm("ProxNewton")]
    if p.is_sparse:
        return [newton, *dual, *CYANURE, *lbfgs, *slow]
    quick = [logistic_regression("newton-cholesky"), logistic_regression("lbfgs", "sklearnex"), lbfgs[0]]
    return [*quick, peers.glum("irls-ls"), lbfgs[1], newton, *CYANURE, *slow, *dual]


def _softmax(p: Problem) -> list[Solver]:
    newton, lbfgs = logistic_regression("newton-cg"), logistic_regression("lbfgs")
    averaged = [logistic_regression("sag"), logistic_regression("saga")]
    if p.is_sparse:
        # On sparse data scikit-learn-intelex hands the fit back to scikit-learn.
        return [newton, *CYANURE, lbfgs, *averaged]
    # A whole Hessian is hopeless beyond a few thousand coefficients.
    hessian = [logistic_regression("newton-cholesky")] * (p.X.shape[1] * p.n_classes < 1000)
    return [newton, logistic_regression("lbfgs", "sklearnex"), lbfgs, *hessian, *CYANURE, *averaged]


def hinge(p: Problem) -> list[Solver]:
    binary = [peers.rehline(), peers.linear_svc(dual=True), snapml(dual=True)]
    if not p.is_sparse:
        return binary
    if p.n_classes > 2:
        return [*map(peers.one_vs_rest, binary[::-1]), binary[1]]
    return [peers.liblinear(3), *binary[::-1]]


def quantile(_: Problem) -> list[Solver]:
    linear_programs = map(peers.quantile_regressor, ("highs-ipm", "highs-ds"))
    return [peers.statsmodels_quantile("F"), peers.statsmodels_quantile("C"), *linear_programs]


def programs(p: Problem) -> list[Solver]:
    return [peers.svc(), peers.clarabel()] if p.loss == "hard_margin" else [peers.clarabel()]


def lasso(p: Problem) -> list[Solver]:
    gram = [peers.elastic_net(gram=True)] * (len(p.y) > p.X.shape[1])
    screening = [peers.adelie(1), peers.adelie(8), peers.elastic_net("celer"), peers.skglm("AndersonCD")]
    return [*gram, peers.elastic_net(), *screening]


def l1_logistic(_: Problem) -> list[Solver]:
    bundled = logistic_regression("liblinear", scaling=10)
    return [peers.liblinear(6), bundled, peers.adelie(1), peers.adelie(8), peers.skglm("ProxNewton")]


def for_any(p: Problem) -> list[Solver]:
    if p.loss in ("hinge", "absolute"):
        return _kinked(p)
    if p.n_classes > 2 and p.loss == "squared_hinge":
        return []  # No peer has this objective.
    if not p.l1_ratio:
        return (
            [ridge("sparse_cg"), ridge("lsqr"), *CYANURE]
            if p.is_sparse and p.loss == "squared"
            else smooth(p)
        )
    if p.n_classes > 2:
        return [*CYANURE[::-1], logistic_regression("saga")]
    by_loss = {
        "squared": lasso(p),
        "huber": [peers.skglm("AndersonCD")],
        "logistic": l1_logistic(p),
        "squared_hinge": [peers.liblinear(5), peers.linear_svc(dual=False, scaling=10)],
    }
    return by_loss[p.loss] + CYANURE * (p.loss != "huber")


def _kinked(p: Problem) -> list[Solver]:
    if p.n_classes > 2:
        return [] if p.l1_ratio else programs(p)
    general = [peers.program("Clarabel")] + [peers.program("HiGHS")] * bool(p.l1_ratio)
    if p.loss == "hinge":
        return general if p.l1_ratio else hinge(p)
    if p.l1_ratio:
        return [peers.quantile_regressor("highs-ipm"), *general]
    return general if p.is_sparse else [peers.statsmodels_quantile("F"), peers.rehline(), *general]


def procedures(p: Problem) -> list[Solver]:
    return (
        [peers.perceptron(False), peers.perceptron(True)] if p.loss == "perceptron" else [peers.naive_bayes()]
    )
