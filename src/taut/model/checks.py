"""From a saved document to a model's parts, refusing what could not have been saved.

A `Damage` names the part at fault. Once these checks pass, scoring needs none of its own.
"""

from collections.abc import Mapping, Sequence
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np

from taut.encoding import Category, Date, Encoder, Number, Text
from taut.model.linear import Model

_T = TypeVar("_T")
# Far above what can be fitted, and low enough that counting and listing the terms is quick.
_HIGHEST_DEGREE = 30
_JSON_TYPES: dict[Any, set[type]] = {float: {float, int}, int: {int}, str: {str}, bool: {bool}}
_hints: Any = cache(get_type_hints)


class Damage(ValueError):
    """What is wrong with a model file."""


def require(holds: Any, part: str) -> None:
    if not holds:
        raise Damage(f"its entry {part} is not valid")


def build(kind: type[_T], saved: Any, part: str, **given: Any) -> _T:
    """Unknown keys are skipped and absent ones take their defaults, so the format can grow."""
    require(isinstance(saved, dict), part)
    for field in fields(kind):  # type: ignore[arg-type]
        if field.name in saved and field.name not in given:
            given[field.name] = _typed(saved[field.name], _hints(kind)[field.name], field.name)
        require(field.name in given or not (field.default is field.default_factory is MISSING), field.name)
    return kind(**given)


def _typed(value: Any, hint: Any, part: str) -> Any:
    """`value` as the annotation of its field describes it."""
    shape, inner = get_origin(hint), get_args(hint)
    if shape in (Union, UnionType):
        (hint,) = set(inner) - {NoneType}
        return None if value is None else _typed(value, hint, part)
    if isinstance(hint, type) and is_dataclass(hint):
        return build(hint, value, part)
    if shape is Mapping:
        require(isinstance(value, dict), part)
        entries = list(value.values())
    else:
        entries = value if shape is Sequence else [value]
    kind = inner[-1] if inner else hint
    allowed = {float, int, str, bool} if kind is Any else _JSON_TYPES[kind]
    require(isinstance(entries, list) and set(map(type, entries)) <= allowed, part)
    if kind is int:
        require(all(0 <= entry < 2**53 for entry in entries), part)
    if kind is float:
        return list(map(float, value)) if shape else float(value)
    return value


def class_labels(saved: Any) -> np.ndarray | None:
    if saved is None:
        return None
    require(isinstance(saved, list), "classes")
    kinds = set(map(type, saved))
    require((kinds == {str} or kinds <= {int, float, bool}) and len(set(saved)) == len(saved) > 0, "classes")
    require(saved == sorted(saved), "classes")
    return np.array(saved)


def check_model(model: Model) -> None:
    """Do the parts agree with each other?"""
    coef, origin, classes = model.coef, model.origin, model.classes
    require(coef.ndim == 2 and coef.size and _finite(coef), "coef")
    require(model.intercept.shape == coef.shape[:1] and _finite(model.intercept), "intercept")
    require(model.multiclass in ("joint", "ovr", "ovo"), "multiclass")
    n_scores = count = len(coef)
    if classes is not None:
        count = len(classes)
        pairs = count == 2 or model.multiclass == "ovo"
        require(len(coef) == (count * (count - 1) // 2 if pairs else count) and count > 1, "classes")
        n_scores = 1 if count == 2 else count
    if calibration := model.calibration:
        require(classes is not None and len(calibration.offsets) == n_scores, "calibration")
        require(_finite([calibration.scale, *calibration.offsets]), "calibration")
    if model.polynomial:
        _check_polynomial(model)
    if model.encoding:
        require(all(map(_is_sound, model.encoding.encoders)), "encoders")
        require(len(model.encoding.names) == model.width, "encoders")
    else:
        require(len(origin.roles) in (0, model.width), "roles")
    if origin.target and origin.target.number:
        require(_is_sound(origin.target.number), "target")
    if origin.spread is not None:
        require(origin.spread.shape == coef.shape[1:] and _finite(origin.spread), "spread")
    require(len(origin.baseline) in (0, count) and _finite(origin.baseline), "baseline")
    require(classes is None or all(0 < share <= 1 for share in origin.baseline), "baseline")
    quantile = origin.settings.get("quantile", 0.5)
    require(isinstance(quantile, float) and 0 < quantile < 1, "settings")
    require(origin.first_index in (0, 1), "first_index")


def _check_polynomial(model: Model) -> None:
    assert model.polynomial
    degree, features, centres = model.polynomial.degree, model.polynomial.features, model.polynomial.centres
    require(2 <= degree <= _HIGHEST_DEGREE and len(features) == len(centres) > 0, "polynomial")
    require(_finite(centres) and features == sorted(set(features)), "polynomial")
    require(features[-1] < model.width, "polynomial")
    if model.encoding:
        numbers = {span.start for encoder, span in model.encoding.spans if isinstance(encoder, Number)}
        require(numbers.issuperset(features), "polynomial")


def _is_sound(encoder: Encoder) -> bool:
    if isinstance(encoder, Category):
        return len(encoder.counts) == len(encoder.names) and sum(encoder.counts) > 0 < len(encoder.levels)
    if isinstance(encoder, Text):
        return len(encoder.words) == len(encoder.idf) > 0 and _finite(encoder.idf) and min(encoder.idf) > 0
    if isinstance(encoder, Date):
        styled = encoder.order in (None, "dmy", "mdy") and set(encoder.seasons) <= {"year", "week", "day"}
    else:
        styled = encoder.decimal in (".", ",")
    return styled and _finite([encoder.low, encoder.mean, encoder.high])


def _finite(values: Any) -> bool:
    return bool(np.isfinite(values).all())
