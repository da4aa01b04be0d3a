"""Support vector machines, multiclass reductions, the perceptron and naive Bayes."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import softmax
from sklearn import linear_model, naive_bayes
from sklearn.datasets import load_iris, make_blobs
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.svm import SVC

import taut


@pytest.mark.parametrize("rows", [120, 4000])
def test_the_soft_margin_matches_libsvm(rows):
    X, y = make_blobs(rows, 4, centers=2, cluster_std=5.0, random_state=1)
    theirs, ours = SVC(kernel="linear", tol=1e-9).fit(X, y), taut.LinearClassifier("hinge").fit(X, y)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-4)
    np.testing.assert_array_equal(ours.support_, np.sort(theirs.support_))
    np.testing.assert_allclose(ours.dual_coef_ @ ours.support_vectors_, ours.coef_, atol=1e-4)
    scores, norm = ours.decision_function(X), np.linalg.norm(ours.coef_)
    np.testing.assert_allclose(ours.slack_, np.maximum(0, 1 - (2 * y - 1) * scores), atol=1e-9)
    np.testing.assert_allclose(ours.signed_distance(X), scores / norm)
    assert ours.margin_width_ == pytest.approx(2 / norm)


def test_a_level_stretch_of_intercepts_gives_its_midpoint():
    X, y = np.array([[0.0], [1.0], [3.0], [10.0]]), [0, 0, 1, 1]
    fitted = taut.LinearClassifier("hinge", alpha=100.0).fit(X, y)
    # Every row is inside the margin for intercepts from −1 − 0·w to 1 − 10·w.
    assert fitted.intercept_[0] == pytest.approx(-5 * fitted.coef_[0, 0])


def test_a_hard_margin_is_the_widest_street():
    X, y = np.array([[0.0, 0], [0, 5], [-3, 1], [4, 2], [9, 9]]), [0, 0, 0, 1, 1]
    fitted = taut.LinearClassifier("hard_margin").fit(X, y)
    assert fitted.margin_width_ == pytest.approx(4)
    assert fitted.support_.tolist() == [0, 1, 3]
    np.testing.assert_allclose(fitted.signed_distance(X), X[:, 0] - 2, atol=1e-9)


@pytest.mark.parametrize(
    ("rows", "classes", "store"), [(40, 2, np.array), (60, 3, np.array), (5000, 2, sparse.csr_array)]
)
def test_inseparable_classes_have_no_hard_margin(rows, classes, store):
    X, y = make_blobs(rows, 2, centers=classes, cluster_std=9.0, random_state=0)
    with pytest.raises(ValueError, match=r"not linearly separable.*hinge"):
        taut.LinearClassifier("hard_margin").fit(store(X), y)


@pytest.mark.parametrize("shape", [(100, 5), (30, 200), (2000, 5)])
def test_one_row_in_both_classes_rules_out_a_hard_margin(shape):
    X = np.random.default_rng(0).normal(size=shape)
    y = X[:, 0] > 0
    with pytest.raises(ValueError, match="not linearly separable"):
        taut.LinearClassifier("hard_margin").fit(np.vstack([X, X[:1]]), np.append(y, ~y[0]))


@pytest.mark.parametrize("loss", ["logistic", "hinge"])
@pytest.mark.parametrize(
    ("multiclass", "wrapper"), [("ovr", OneVsRestClassifier), ("ovo", OneVsOneClassifier)]
)
def test_reductions_are_their_binary_problems(loss, multiclass, wrapper):
    X, y = load_iris(return_X_y=True)
    ours = taut.LinearClassifier(loss, multiclass=multiclass).fit(X, y)
    parts = wrapper(taut.LinearClassifier(loss)).fit(X, y)
    np.testing.assert_allclose(ours.decision_function(X), parts.decision_function(X), atol=1e-7)
    assert ours.certificate_.objective == pytest.approx(
        sum(p.certificate_.objective for p in parts.estimators_)
    )


def test_joint_dual_coefficients_rebuild_the_model():
    fitted = taut.LinearClassifier("hinge").fit(*load_iris(return_X_y=True))
    np.testing.assert_allclose(fitted.dual_coef_ @ fitted.support_vectors_, fitted.coef_, atol=1e-6)
    assert fitted.intercept_.sum() == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("store", [np.array, np.asfortranarray])
def test_the_perceptron_makes_scikit_learns_updates(store):
    X, y = make_blobs(200, 5, centers=2, cluster_std=8.0, random_state=0)
    theirs = linear_model.Perceptron(max_iter=7, tol=None, shuffle=False).fit(X, y)
    ours = taut.Perceptron(max_passes=7, shuffle=False).fit(store(X), y)
    np.testing.assert_allclose(ours.coef_, theirs.coef_)
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_)
    assert not ours.separated_
    assert ours.mistakes_ == ours.mistakes_by_epoch_.sum() > 7


def test_the_averaged_perceptron_is_the_mean_over_visits():
    X, y = make_blobs(30, 3, centers=3, cluster_std=6.0, random_state=0)
    W, visited = np.zeros((3, 4)), []
    for row, own in [*zip(np.column_stack([X, np.ones(30)]), y, strict=True)] * 2:
        scores = W @ row
        rival = np.argmax(np.where(np.arange(3) == own, -np.inf, scores))
        if scores[own] <= scores[rival]:
            W[own], W[rival] = W[own] + row, W[rival] - row
        visited.append(W.copy())
    fitted = taut.Perceptron(average=True, max_passes=2, shuffle=False).fit(sparse.csr_array(X), y)
    np.testing.assert_allclose(np.column_stack([fitted.coef_, fitted.intercept_]), np.mean(visited, axis=0))


def test_the_perceptron_separates_what_can_be():
    X, y = make_blobs(300, 4, centers=4, cluster_std=0.5, random_state=0)
    fitted = taut.Perceptron().fit(X, y)
    assert fitted.separated_
    assert fitted.score(X, y) == 1


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("store", [np.array, sparse.csr_array])
@pytest.mark.parametrize(
    ("kind", "peer"), [("bernoulli", naive_bayes.BernoulliNB), ("multinomial", naive_bayes.MultinomialNB)]
)
def test_naive_bayes_gives_the_posterior(kind, peer, store, classes, tmp_path):
    rng = np.random.default_rng(0)
    X, y, weights = rng.poisson(0.6, (200, 15)), rng.integers(classes, size=200), rng.random(200)
    fitted = taut.NaiveBayes(0.5, kind).fit(store(X), y, weights)
    posterior = peer(alpha=0.5).fit(X, y, weights).predict_proba(X)
    fitted.model_.save(tmp_path / "bayes.taut")
    np.testing.assert_allclose(fitted.predict_proba(store(X)), posterior)
    np.testing.assert_allclose(taut.load(tmp_path / "bayes.taut").predict_proba(X), posterior)
    if classes > 2:
        features = X > 0 if kind == "bernoulli" else X
        np.testing.assert_allclose(softmax(features @ fitted.coef_.T + fitted.intercept_, axis=1), posterior)
