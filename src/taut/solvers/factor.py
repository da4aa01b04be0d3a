"""Cholesky factors that cope with any scaling of the unknowns, and with singular matrices."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from taut.matrix.parallel import spread, stop_if_cancelled, thread_count

_PANEL = 192
# Up to this order one LAPACK call is the quickest, and too short to keep Ctrl-C waiting.
_LARGEST_WHOLE = 1200


class Factor(NamedTuple):
    """The Cholesky factor of a matrix scaled to a unit diagonal, damped if it had none."""

    lower: np.ndarray
    scale: np.ndarray
    rcond: float

    @classmethod
    def of(
        cls,
        hessian: np.ndarray,
        least_rcond: float,
        added: Any = 0.0,
        least_damping: float = 1e-15,
        single: bool = False,
    ) -> "Factor":
        """Factorise `hessian` with `added` on its diagonal. `single` permits float32."""
        diagonal = hessian.diagonal() + added
        scale = (diagonal if diagonal.all() else np.where(diagonal > 0.0, diagonal, np.inf)) ** -0.5
        size, damping, rcond = len(scale), 0.0, 0.0
        single = single and size > 2 * _PANEL
        while size:
            scaled = _scaled(hessian, scale, np.float32 if single else np.float64)
            scaled.reshape(-1)[:: size + 1] = 1.0 + damping
            lower, failed = _cholesky(scaled)
            if not (failed or damping) and scale.all():
                estimate = lapack.spocon if single else lapack.dpocon
                rcond = estimate(lower, 2.0, uplo="L")[0] if least_rcond else 1.0
            if (not failed and (damping or rcond >= least_rcond)) or damping > size:
                return cls(lower, scale, rcond)
            damping = max(100.0 * damping, least_rcond, least_damping)
        return cls(hessian, scale, 1.0)

    def solve(self, rows: np.ndarray) -> np.ndarray:
        lower, scaled = self.lower, rows * self.scale
        if len(lower) <= 2 * _PANEL:
            return lapack.dpotrs(lower, scaled.T, lower=True)[0].T * self.scale if len(lower) else rows
        size = np.abs(scaled).max(initial=0.0) or 1.0  # Brings the numbers within float32's range.
        scaled = (scaled / size).astype(lower.dtype, copy=False)
        if len(rows) == 1:  # Thrice as quick as LAPACK's routine for many.
            substitute = partial(blas.get_blas_funcs("trsv", (lower,)), lower, lower=True)
            return substitute(substitute(scaled[0]), trans=True)[None] * (self.scale * size)
        return lapack.get_lapack_funcs("potrs", (lower,))(lower, scaled.T, lower=True)[0].T * (
            self.scale * size
        )


def _scaled(hessian: np.ndarray, scale: np.ndarray, dtype: Any) -> np.ndarray:
    """Only the upper triangle is sure to be filled."""
    if len(scale) <= _LARGEST_WHOLE:
        scaled = np.multiply(hessian, scale, order="C")
        scaled *= scale[:, None]
        return scaled.astype(dtype, copy=False)
    scaled, rows = np.zeros(hessian.shape, dtype), 60_000 // len(scale) + 1

    def fill(first: int) -> None:
        band = hessian[first : first + rows, first:] * scale[first:]
        np.multiply(
            band,
            scale[first : first + rows, None],
            out=scaled[first : first + rows, first:],
            casting="same_kind",
        )

    spread(fill, range(0, len(scale), rows))
    return scaled


def _cholesky(upper: np.ndarray) -> tuple[np.ndarray, int]:
    """Overwrite an upper triangle. SciPy's LAPACK holds the GIL, so NumPy's products do most of the work."""
    size, factorise = len(upper), lapack.dpotrf if upper.dtype == np.float64 else lapack.spotrf
    if size <= _LARGEST_WHOLE:
        return factorise(upper.T, lower=True, clean=False, overwrite_a=True)
    substitute, shares = blas.get_blas_funcs("trsm", (upper,)), thread_count()

    def update(panel: slice, share: int) -> None:
        first, last = (panel.start + (size - panel.start) * k // shares for k in (share, share + 1))
        upper[panel, first:last] -= upper[: panel.start, panel].T @ upper[: panel.start, first:last]

    for start in range(0, size, _PANEL):
        stop_if_cancelled()
        panel, rest = slice(start, start + _PANEL), slice(start + _PANEL, None)
        spread(partial(update, panel), range(shares))
        corner, failed = factorise(upper[panel, panel].T, lower=True)
        if failed:
            break
        upper[panel, panel] = corner.T
        upper[panel, rest] = substitute(1.0, corner, upper[panel, rest].T, side=1, lower=True, trans_a=True).T
    return upper.T, failed
