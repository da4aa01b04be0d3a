"""The model file: a zip of one JSON document and NumPy arrays. docs/model-file.md describes it."""

import json
import os
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any, TypeVar

import numpy as np

from taut.encoding import Encoding, Number, Polynomial, Target
from taut.encoding.table import ENCODERS
from taut.errors import DataError, UsageError
from taut.model.atomic import replacing
from taut.model.linear import Model
from taut.model.origin import Origin
from taut.model.probabilities import Calibration
from taut.objective.certificate import Certificate

# Raised only when an older reader, which skips what it does not know, would predict wrongly.
VERSION = 1
_T = TypeVar("_T")


def save(model: Model, path: str | os.PathLike[str]) -> None:
    document = {
        "format": "taut",
        "version": VERSION,
        **_fields(model, "coef", "intercept", "encoding", "origin"),
        "encoders": model.encoding and [{"role": e.role, **_fields(e)} for e in model.encoding.encoders],
        "origin": _fields(model.origin, "spread", "inputs"),
    }
    text = json.dumps(document, default=_plain)
    arrays = {"coef": model.coef, "intercept": model.intercept, "spread": model.origin.spread}
    with replacing(path, model.origin.inputs) as stream, zipfile.ZipFile(stream, "w") as archive:
        # A bare ZipInfo has a fixed date, so that equal models give equal files.
        archive.writestr(zipfile.ZipInfo("model.json"), text, zipfile.ZIP_DEFLATED)
        for name, array in arrays.items():
            if array is not None:
                member = zipfile.ZipInfo(f"{name}.npy")
                member.compress_type = zipfile.ZIP_DEFLATED
                with archive.open(member, "w", force_zip64=True) as part:
                    np.save(part, array, allow_pickle=False)


def load(path: str | os.PathLike[str]) -> Model:
    """Read a saved model. The file holds no code, and none is run."""
    try:
        with zipfile.ZipFile(os.path.expanduser(path)) as archive:
            document = json.loads(archive.read("model.json"))
            if document["format"] != "taut":
                raise ValueError
            if document["version"] > VERSION:
                raise DataError(
                    f"{path} is a model of format version {document['version']}, and this taut reads up to "
                    f"version {VERSION}. Upgrade taut."
                )
            arrays = {
                name: np.lib.format.read_array(archive.open(f"{name}.npy"), allow_pickle=False)
                for name in ("coef", "intercept", "spread")
                if f"{name}.npy" in archive.namelist()
            }
        return _model(document, arrays)
    except DataError:
        raise
    except OSError as error:
        raise DataError(f"Cannot read the model {path}: {error.strerror or error}.") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, LookupError, RuntimeError, TypeError, ValueError):
        raise DataError(
            f"{path} is not a taut model, or is damaged or cut short. `taut fit DATA -o MODEL` writes one."
        ) from None


def _model(document: dict[str, Any], arrays: dict[str, np.ndarray]) -> Model:
    encoders, classes, origin = document["encoders"], document["classes"], document["origin"]
    if target := origin["target"]:
        target = _build(Target, target, number=target["number"] and _build(Number, target["number"]))
    model = _build(
        Model,
        document,
        coef=arrays["coef"],
        intercept=arrays["intercept"],
        classes=classes and np.array(classes),
        certificate=document["certificate"] and _build(Certificate, document["certificate"]),
        encoding=encoders and Encoding([_build(ENCODERS[entry["role"]], entry) for entry in encoders]),
        polynomial=document.get("polynomial") and _build(Polynomial, document["polynomial"]),
        calibration=document.get("calibration") and _build(Calibration, document["calibration"]),
        origin=_build(Origin, origin, target=target, spread=arrays.get("spread")),
    )
    if model.intercept.shape != (len(model.coef),) or (
        model.encoding and len(model.encoding.names) != model.width
    ):
        raise ValueError
    return model


def _build(kind: type[_T], saved: Mapping[str, Any], **given: Any) -> _T:
    """Unknown keys are skipped and absent ones take their defaults, so the format can grow."""
    known = {field.name for field in fields(kind)}  # type: ignore[arg-type]
    return kind(**{key: value for key, value in saved.items() if key in known} | given)


def _fields(instance: Any, *omitted: str) -> dict[str, Any]:
    return {f.name: getattr(instance, f.name) for f in fields(instance) if f.name not in omitted}


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        return _fields(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise UsageError(f"A model file cannot hold {value!r}. Use numbers or text as class labels.")
