"""scikit-learn's conventions, bad input, and life in a larger program."""

import os
import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_iris, make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import taut

WEIGHT_CHECKS = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]


def excused(estimator):
    return (
        dict.fromkeys(WEIGHT_CHECKS, "The order of rows matters.")
        if isinstance(estimator, taut.Perceptron)
        else {}
    )


@parametrize_with_checks(
    [
        *(taut.LinearRegressor(loss) for loss in ("squared", "huber", "absolute", "quantile")),
        *(taut.LinearClassifier(loss) for loss in ("logistic", "hinge", "squared_hinge")),
        taut.LinearClassifier("hinge", multiclass="ovo"),
        taut.LinearClassifier(multiclass="ovr"),
        taut.Perceptron(),
        taut.NaiveBayes(),
    ],
    expected_failed_checks=excused,
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_the_default_penalty_is_scikit_learns():
    X, y = load_iris(return_X_y=True)
    options = {"class_weight": {0: 1, 1: 3, 2: 0.5}}
    theirs = LogisticRegression(solver="newton-cholesky", tol=1e-12, **options).fit(X, y)
    ours = taut.LinearClassifier(**options).fit(X, y)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-7)
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-7)


def test_pipeline_search_and_pickle():
    X, y = load_iris(return_X_y=True)
    pipeline = make_pipeline(StandardScaler(), taut.LinearClassifier())
    search = GridSearchCV(pipeline, {"linearclassifier__alpha": [10.0, 1e-3]}).fit(X, y)
    assert search.best_params_ == {"linearclassifier__alpha": 1e-3}
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(search)).predict_proba(X), search.predict_proba(X)
    )


def test_fits_in_threads_agree():
    X, y = make_classification(40_000, 20, random_state=0)
    with ThreadPoolExecutor(4) as pool:
        coefs = list(pool.map(lambda _: taut.LinearClassifier().fit(X, y).coef_, range(8)))
    assert all((coef == coefs[0]).all() for coef in coefs)


def test_a_warm_start_takes_fewer_passes():
    X, y = make_classification(3000, 30, random_state=0)
    estimator = taut.LinearClassifier(warm_start=True)
    cold = estimator.fit(X + 50, y).n_passes_
    assert estimator.fit(X + 50, y).n_passes_ < cold


@pytest.mark.parametrize("loss", ["squared", "huber", "absolute", "logistic", "hinge", "hard_margin"])
@pytest.mark.parametrize(("rows", "store"), [(50, np.array), (60_000, np.array), (60_000, sparse.csr_array)])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_a_bad_entry_is_located(loss, rows, store, value, word):
    X = np.random.default_rng(0).normal(size=(rows, 10))
    y = X[:, 0] > 0
    X[rows - 7, 3] = value
    estimator = (
        taut.LinearClassifier if loss in ("logistic", "hinge", "hard_margin") else taut.LinearRegressor
    )
    with pytest.raises(ValueError, match=f"{word} at row {rows - 7}, column 3"):
        estimator(loss).fit(store(X), y)


@pytest.mark.parametrize(
    ("y", "weights", "message"),
    [
        ([0, 1, np.nan, 1], None, "NaN at row 2"),
        ([0, 1, 0, 1], [1, 1, -1, 1], "negative at row 2"),
        ([0, 1, 0, 1], [1, np.inf, 1, 1], "infinity at row 1"),
        ([1, 1, 1, 1], None, "one class"),
        ([0, 1, 0, 1], [1, 0, 1, 0], "one class"),
        ([0, 1, 0], None, "4 rows"),
        (["a", None, "b", "a"], None, "None at row 1"),
    ],
)
def test_bad_targets_and_weights_are_named(y, weights, message):
    with pytest.raises(ValueError, match=message):
        taut.LinearClassifier().fit(np.eye(4), y, weights)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "squared"}, "one of the losses"),
        ({"loss": "hard_margin", "alpha": 1.0}, "alpha has no meaning"),
        ({"max_norm": 1.0, "l1_ratio": 0.5}, "max_norm cannot"),
        ({"alpha": -1.0}, "alpha must"),
        ({"penalty_factor": [1, 2]}, "4 numbers"),
        ({"alpha": "auto", "cv": 9}, "9 folds"),
        ({"alpha": "auto", "cv": [([0], [7])]}, "numbered 0 to 3"),
        ({"scoring": "f7"}, "scoring must"),
    ],
)
def test_meaningless_options_are_refused_by_name(options, message):
    with pytest.raises(ValueError, match=message):
        taut.LinearClassifier(**options).fit(np.eye(4), [0, 1, 0, 1])


def run(code, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, env=os.environ | environment
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_small_dense_fits_compile_nothing():
    code = """
import sys, numpy as np, taut
X = np.random.default_rng(0).normal(size=(500, 20))
for loss in ("logistic", "hinge", "squared_hinge"):
    taut.LinearClassifier(loss, alpha="auto").fit(X, X[:, :3].argmax(axis=1))
for loss in ("squared", "huber", "quantile"):
    taut.LinearRegressor(loss).fit(X, X[:, 0] ** 3)
    taut.LinearRegressor(loss, alpha="auto", l1_ratio=1.0).fit(X, X[:, 0] ** 3)
taut.LinearClassifier(alpha=0.01, l1_ratio=1.0).fit(X, X[:, 0] ** 3 > X[:, 1])
X = np.random.default_rng(0).normal(size=(3000, 100))
taut.LinearClassifier(alpha=0.01, l1_ratio=1.0).fit(X, X[:, 0] ** 3 > X[:, 1])
print("numba" in sys.modules)"""
    assert run(code) == "False"


def test_compiled_code_is_cached_across_processes():
    code = """
import numpy as np, taut
from taut.objective.compiled import sweep
X = np.random.default_rng(0).normal(size=(60_000, 10))
taut.LinearClassifier().fit(X, X[:, 0] ** 3 > X[:, 1])
print(len(sweep.stats.cache_misses))"""
    run(code)
    assert run(code) == "0"


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_ctrl_c_stops_a_fit_and_leaves_the_library_usable():
    code = """
import numpy as np, taut
X = np.random.default_rng(0).normal(size=(3000, 200))
y = np.arange(3000) % 30
estimator = taut.LinearClassifier("hinge", alpha="auto", cv=1000)
try:
    print(flush=True)
    estimator.fit(X, y)
except KeyboardInterrupt:
    print(taut.LinearClassifier().fit(X[:50], y[:50] % 2).certificate_.converged)"""
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True) as process:
        process.stdout.readline()
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(1)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=120)[0].strip() == "True"


def test_ctrl_c_is_not_lost_in_a_call_back_from_llvm():
    code = """
import signal, sys, numba, taut.matrix.jit

def interrupt(frame, event, _):
    if event == "call" and frame.f_code.co_name == "_raw_object_cache_notify":
        sys.setprofile(None)
        signal.getsignal(signal.SIGINT)(signal.SIGINT, frame)

def kernel():
    return 1

kernel.__module__ = "taut.matrix.jit"
signal.signal(signal.SIGINT, signal.default_int_handler)
compiled = numba.njit(kernel)
sys.setprofile(interrupt)
try:
    compiled()
except KeyboardInterrupt:
    print(compiled(), signal.getsignal(signal.SIGINT) is signal.default_int_handler)"""
    assert run(code) == "1 True"


@pytest.mark.skipif(sys.platform == "win32", reason="sets a timer")
@pytest.mark.parametrize("n_classes", [2, 5])
def test_ctrl_c_during_a_compiled_pass_stays_an_interrupt(n_classes):
    code = f"""
import signal, numpy as np, taut
X, y = np.random.default_rng(0).normal(size=(20_000, 100)), np.arange(20_000) % {n_classes}
estimator = taut.LinearClassifier(n_jobs=1).fit(X, y)
signal.signal(signal.SIGALRM, signal.default_int_handler)
for turn in range(20):
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.002 * (1 + turn))
        for _ in range(100):
            estimator.fit(X, y)
    except KeyboardInterrupt:
        print(end=".")"""
    assert run(code) == "." * 20
