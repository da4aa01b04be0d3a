"""Results as plain values, ready for JSON."""

from dataclasses import asdict
from typing import Any

from taut.evaluation import Results, largest_effects
from taut.model import Model


def model_as_dict(model: Model) -> dict[str, Any]:
    origin, proof = model.origin, model.certificate
    return {
        "task": model.task,
        "target": origin.target and origin.target.column,
        "classes": None if model.classes is None else model.classes.tolist(),
        "loss": model.loss,
        "alpha": float(model.alpha),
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
    return model_as_dict(results.model) | {
        "rows": results.rows,
        "test": {name: asdict(score) for name, score in results.test.items()},
        "baseline": {name: asdict(score) for name, score in results.baseline.items()},
        "warnings": results.warnings,
    }
