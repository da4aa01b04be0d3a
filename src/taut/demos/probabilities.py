"""From scores to probabilities."""

import numpy as np
from matplotlib import colormaps
from scipy.special import entr, logsumexp

import taut
from taut.demos.result import BLUE, COLOURS, GREY, Demo, label, plot_columns

_WORDS, _CLASSES = 40, 3


def temperature(size: int, noise: float, rng: np.random.Generator) -> Demo:
    demo = Demo("Temperature takes softmax from argmax to uniform, and log-sum-exp is a soft max")
    scores = np.sort(noise * rng.normal(size=size))[::-1]
    demo.tabulate(
        "Softmax of the scores " + ", ".join(f"{score:.2f}" for score in scores),
        ["temperature", "largest probability", "entropy", "T·log-sum-exp", "max"],
        [
            (
                t,
                (chances := taut.softmax(scores, t)).max(),
                entr(chances).sum(),
                t * logsumexp(scores / t),
                scores[0],
            )
            for t in (0.01, 0.1, 1.0, 10.0, 100.0)
        ],
    )
    shares, maxima = demo.panels(1, 2)
    temperatures = np.geomspace(0.01, 100.0, 200)
    curves = np.transpose([taut.softmax(scores, t) for t in temperatures])
    for score, curve, colour in zip(
        scores, curves, colormaps["viridis"](np.linspace(0, 0.9, size)), strict=True
    ):
        shares.plot(temperatures, curve, color=colour, label=f"score {score:.2f}")
    shares.axhline(1.0 / size, linestyle=":", color=GREY, label="uniform")
    label(shares, "softmax(scores / T)", "temperature T", "probability", xscale="log")
    z = np.linspace(-4.0, 4.0, 201)
    for t, colour in zip((2.0, 1.0, 0.3), COLOURS, strict=False):
        maxima.plot(z, t * np.logaddexp(0.0, z / t), color=colour, label=f"T = {t:g}")
    maxima.plot(z, np.maximum(z, 0.0), "k--", label="max(0, z)")
    label(maxima, "T·log-sum-exp of (0, z) / T", "z", "value")
    return demo


def naive_bayes(size: int, noise: float, rng: np.random.Generator) -> Demo:
    """Documents are sets of words. `noise` is how much they move together, which naive Bayes ignores."""
    demo = Demo("Naive Bayes is a softmax model that learns sooner, and levels off sooner")
    leanings = rng.normal(scale=0.3, size=(_CLASSES, _WORDS))
    # Words move together in a way that resembles a change of class, so counting each one anew misleads.
    habit = (leanings[0] - leanings[1]) / 0.3 * (np.arange(_WORDS) < _WORDS // 2)

    def draw(count: int) -> tuple[np.ndarray, np.ndarray]:
        y = np.arange(count) % _CLASSES
        levels = leanings[y] + noise * rng.normal(size=(count, 1)) * habit + rng.normal(size=(count, _WORDS))
        return (levels > 0.3).astype(np.float64), y

    test, y_test = draw(3000)
    X, y = draw(size)
    bayes, priors = taut.NaiveBayes().fit(X, y), np.bincount(y) / size
    chances = np.array([(X[y == k].sum(axis=0) + 1.0) / (np.sum(y == k) + 2.0) for k in range(_CLASSES)])
    joint = priors * np.where(test[:300, None] > 0.0, chances, 1.0 - chances).prod(axis=2)
    by_rule = joint / joint.sum(axis=1, keepdims=True)
    by_weights = taut.softmax(test[:300] @ bayes.coef_.T + bayes.intercept_)
    demo.tabulate(
        "Bayes' rule against softmax(Wx + b)", ["largest difference"], [[np.abs(by_rule - by_weights).max()]]
    )

    def errors(count: int) -> np.ndarray:
        samples = [draw(count) for _ in range(min(20, 3 + 4000 // count))]
        models = taut.NaiveBayes(), taut.LinearClassifier(alpha=0.01 / count)
        return np.mean(
            [[1.0 - model.fit(*rows).score(test, y_test) for model in models] for rows in samples], axis=0
        )

    counts = np.geomspace(15, size, 9).round().astype(int)
    table = demo.tabulate(
        "Test error", ["rows", "naive Bayes", "logistic regression"], [(n, *errors(n)) for n in counts]
    )

    weights, same, curve = demo.panels(1, 3)
    reach = np.abs(bayes.coef_).max()
    image = weights.imshow(bayes.coef_, cmap="RdBu_r", vmin=-reach, vmax=reach, aspect="auto")
    demo.figure.colorbar(image, ax=weights, label="weight")
    label(weights, "Its weights are log odds of each word", "word", "class", yticks=range(_CLASSES))
    same.plot(by_rule.ravel(), by_weights.ravel(), ".", color=BLUE, markersize=3)
    label(same, "The same probabilities", "by Bayes' rule", "by softmax(Wx + b)")
    plot_columns(curve, table)
    label(curve, "Learning curves", "training rows", "test error", xscale="log")
    return demo
