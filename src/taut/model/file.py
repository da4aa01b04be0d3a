"""The model file: a zip of one JSON document and NumPy arrays. docs/model-file.md describes it."""

import json
import math
import os
import tokenize
import zipfile
import zlib
from dataclasses import fields, is_dataclass
from typing import IO, Any

import numpy as np

from taut.encoding import Encoding
from taut.encoding.table import ENCODERS
from taut.errors import DataError, UsageError
from taut.model.atomic import replacing
from taut.model.checks import Damage, build, check_model, class_labels, require
from taut.model.linear import Model
from taut.model.origin import Origin

# Raised only when an older reader, which skips what it does not know, would predict wrongly.
VERSION = 1
# What zipfile, json and NumPy's reader of headers raise.
_SIGNS_OF_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    tokenize.TokenError,
    EOFError,
    LookupError,
    OverflowError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
)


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
            document = json.load(_member(archive, "model.json"))
            if document["format"] != "taut":
                raise ValueError
            require(type(document["version"]) is int, "version")
            if document["version"] > VERSION:
                raise DataError(
                    f"{path} is a model of format version {document['version']}, and this taut reads up to "
                    f"version {VERSION}. Upgrade taut."
                )
            return _model(document, archive)
    except DataError:
        raise
    except OSError as error:
        raise DataError(f"Cannot read the model {path}: {error.strerror or error}.") from None
    except MemoryError:
        raise DataError(f"There is not enough memory for the model {path}.") from None
    except _SIGNS_OF_DAMAGE as error:
        cause = f": {error}" if isinstance(error, Damage) else ""
        raise DataError(
            f"{path} is not a taut model, or is damaged or cut short{cause}. "
            "`taut fit DATA -o MODEL` writes one."
        ) from None


def _member(archive: zipfile.ZipFile, name: str) -> IO[bytes]:
    # Deflate expands about a thousand times at most; other methods have no such bound.
    if archive.getinfo(name).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise Damage(f"{name} is compressed by another method than deflate")
    return archive.open(name)


def _array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    """The declared shape is compared with the member's size before any memory is taken for it."""
    with _member(archive, f"{name}.npy") as stream:
        require(np.lib.format.read_magic(stream) == (1, 0), name)
        shape, _, kind = np.lib.format.read_array_header_1_0(stream)
        size = archive.getinfo(f"{name}.npy").file_size - stream.tell()
        require(kind.kind in "iuf" and math.prod(shape) * kind.itemsize == size, name)
        stream.seek(0)
        return np.lib.format.read_array(stream, allow_pickle=False).astype(np.float64, copy=False)


def _model(document: dict[str, Any], archive: zipfile.ZipFile) -> Model:
    encoders = document["encoders"]
    if encoders is not None:
        require(isinstance(encoders, list), "encoders")
        encoders = Encoding([build(ENCODERS[entry["role"]], entry, "encoders") for entry in encoders])
    spread = _array(archive, "spread") if "spread.npy" in archive.namelist() else None
    model = build(
        Model,
        document,
        "model.json",
        coef=_array(archive, "coef"),
        intercept=_array(archive, "intercept"),
        classes=class_labels(document["classes"]),
        encoding=encoders,
        origin=build(Origin, document["origin"], "origin", spread=spread, inputs=()),
    )
    check_model(model)
    return model


def _fields(instance: Any, *omitted: str) -> dict[str, Any]:
    return {f.name: getattr(instance, f.name) for f in fields(instance) if f.name not in omitted}


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        return _fields(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise UsageError(f"A model file cannot hold {value!r}. Use numbers or text as class labels.")
