"""What a model remembers of its training, beyond what predicting needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from taut.encoding import Target


@dataclass(frozen=True, kw_only=True)
class Origin:
    """Filled in by `taut.fit`.

    Attributes:
        target: how to read the true values from a table.
        roles: the role of each input column, in the table's order.
        ignored: the reason why each ignored column is.
        n_rows: the number of training rows.
        baseline: the trivial prediction: one value, or each class's share.
        spread: each feature's standard deviation, by which effects are ranked.
        settings: the options that complete the objective, such as `l1_ratio`.
        group: the column of groups, which intervals respect.
        first_index: the LIBSVM index of the first feature.
        inputs: the files that were read, which `save` will not replace. Not saved.
    """

    target: Target | None = None
    roles: Mapping[str, str] = field(default_factory=dict)
    ignored: Mapping[str, str] = field(default_factory=dict)
    n_rows: int = 0
    baseline: Sequence[float] = ()
    spread: np.ndarray | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    group: str | None = None
    first_index: int = 1
    inputs: Sequence[str] = ()
