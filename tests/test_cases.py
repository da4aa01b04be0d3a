"""Hard inputs with known answers."""

import json

import numpy as np
import pytest
from reference import REGRESSION, objective
from scipy import linalg, sparse

import taut

NIST_DEGREES = {"norris": 1, "pontius": 2, "noint1": 1, "filip": 10, "longley": 1}
NIST_DEGREES |= {"wampler1": 5, "wampler3": 5, "wampler5": 5}


def laid_out(X, layout):
    if layout in ("dense", "fortran"):
        return np.asarray(X, order="C" if layout == "dense" else "F")
    X = sparse.csc_array(X) if layout == "csc" else sparse.csr_array(X)
    if layout == "csr64":
        X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def test_every_case_passes_under_default_settings(shared, subtests):
    paths = sorted((shared / "cases").glob("*.json"))
    assert paths
    for path in paths:
        with subtests.test(path.stem):
            check_case(json.loads(path.read_text()))


def check_case(case):
    X, y, weights = (
        laid_out(np.array(case["X"], case["dtype"]), case["layout"]),
        case["y"],
        case["sample_weight"],
    )
    options = {} if case["loss"] == "hard_margin" else {"alpha": case["alpha"], "l1_ratio": case["l1_ratio"]}
    if case["loss"] in REGRESSION:
        estimator = taut.LinearRegressor(case["loss"], beta=case["beta"] or 1.0, **options)
    else:
        estimator = taut.LinearClassifier(case["loss"], **options)
    if "error" in case["expect"]:
        with pytest.raises(ValueError, match="(?i)" + case["expect"]["error"]):
            estimator.fit(X, y, weights)
        return
    certificate = estimator.fit(X, y, weights).certificate_
    assert certificate.converged
    assert certificate.objective == pytest.approx(case["expect"]["objective"], rel=1e-9)
    assert objective(estimator, X, y, weights) == pytest.approx(case["expect"]["objective"], rel=1e-9)


def right_digits(found, certified):
    return -np.log10(max(np.abs(found / certified - 1).max(), 1e-15))


@pytest.mark.parametrize("name", NIST_DEGREES)
def test_least_squares_keeps_the_digits_of_a_scaled_qr(shared, name):
    lines = (shared / "data" / f"nist_{name}.dat").read_text().splitlines()
    certified = np.array(
        [float(line.split()[1]) for line in lines[30:60] if line.strip()[:2].rstrip("0123456789") == "B"]
    )
    data = np.loadtxt(lines[60:])
    y, X = data[:, 0], np.hstack([data[:, 1:] ** power for power in range(1, NIST_DEGREES[name] + 1)])
    intercept = name != "noint1"
    design = np.column_stack([np.ones(len(X)), X]) if intercept else X
    norms = np.linalg.norm(design, axis=0)
    Q, R = linalg.qr(design / norms, mode="economic")
    by_qr = linalg.solve_triangular(R, Q.T @ y) / norms

    fitted = taut.LinearRegressor(fit_intercept=intercept).fit(X, y)

    found = np.append(fitted.intercept_, fitted.coef_) if intercept else fitted.coef_
    assert fitted.certificate_.converged
    assert right_digits(found, certified) >= right_digits(by_qr, certified) - 1
