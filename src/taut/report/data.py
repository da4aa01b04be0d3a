"""Results as plain values, ready for JSON."""

from dataclasses import asdict
from typing import Any

from taut.evaluation import Results, largest_effects
from taut.metrics import Score
from taut.model import Model


def model_as_dict(model: Model) -> dict[str, Any]:
    origin, proof = model.origin, model.certificate
    return {
        "task": model.task,
        "target": origin.target and origin.target.column,
        "classes": None if model.classes is None else model.classes.tolist(),
        "loss": model.loss,
        "alpha": float(model.alpha),
        "degree": model.degree,
        **origin.settings,
        "features": model.coef.shape[1],
        "columns": dict(origin.roles),
        "ignored": dict(origin.ignored),
        "certificate": proof
        and {
            "objective": float(proof.objective),
            "gap": float(proof.gap),
            "converged": bool(proof.converged),
        },
        "effects": [asdict(effect) for effect in largest_effects(model)],
    }


def results_as_dict(results: Results) -> dict[str, Any]:
    tuning, confusion = results.tuning, results.confusion
    return model_as_dict(results.model) | {
        "rows": results.rows,
        "method": results.method and asdict(results.method),
        "test": {name: _interval(score) for name, score in results.test.items()},
        "baseline": {name: _interval(score) for name, score in results.baseline.items()},
        "confusion": None if confusion is None else confusion.tolist(),
        "verdict": results.verdict and asdict(results.verdict),
        "tuning": tuning
        and {"alphas": tuning.alphas.tolist(), "scores": tuning.scores.mean(axis=0).tolist()},
        "ranking": [
            vars(s) | {"score": _interval(s.score), "behind": _interval(s.behind)} for s in results.ranking
        ],
        "warnings": results.warnings,
    }


def _interval(score: Score) -> dict[str, float]:
    return {"value": float(score.value), "low": float(score.low), "high": float(score.high)}
