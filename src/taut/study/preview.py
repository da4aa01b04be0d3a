"""Refusing too high a degree from the first rows of large files, before the rest are read."""

import os
from contextlib import closing
from typing import Any

from taut.errors import DataError, UsageError
from taut.partitions.spool import Spool
from taut.study.examples import training_examples
from taut.study.features import TooManyTerms, check_products, learn_features
from taut.study.parts import Parts
from taut.tables import expand_paths
from taut.tables.budget import exceeds
from taut.tables.sources import read_batches

# A study that takes less memory reaches its own refusal soon enough.
SMALL_BYTES = 64 << 20
_BATCH_BYTES = 4 << 20
# Training has at least such a share of the rows. Groups and times may split them unevenly.
_TRAINED, _TRAINED_OF_GROUPS = 0.7, 0.4


def refuse_degree(parts: Parts, data: Any, target: Any, task: str | None, degree: int) -> None:
    """Any other fault is left to the full reading, which knows more."""
    try:
        # A pipe can be read only once.
        if all(map(os.path.isfile, expand_paths(data))) and exceeds([data], SMALL_BYTES):
            _count_terms(parts, data, target, task, degree)
    except TooManyTerms:
        raise
    except (DataError, UsageError):
        pass


def _count_terms(parts: Parts, data: Any, target: Any, task: str | None, degree: int) -> None:
    home, reading, asides = getattr(parts, "home", None), parts.reading, parts.asides
    expected = [name for name in (target, *asides) if isinstance(name, str)]
    size, width, n_rows = home.piece_bytes if home else _BATCH_BYTES, 0, 0
    batches: Any = read_batches(data, reading, expected, size, Spool(0).put if home else None)
    with closing(batches):
        for batch in batches:
            examples = training_examples(batch, target, asides, reading, task, [])
            width = width or learn_features(examples, reading, parts.roles, None).products(degree).width
            n_rows += int(examples.n_rows * (_TRAINED_OF_GROUPS if examples.layout else _TRAINED))
            if home:
                from taut.study.scattered.features import check_room

                return check_room(width, n_rows, home.room)
            check_products(width, n_rows)
