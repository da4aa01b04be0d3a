"""L-BFGS's memory of past steps, held as matrices so that using it takes a few calls."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.linalg import blas


class Secants:
    def __init__(self, size: int, capacity: int) -> None:
        self._steps, self._changes = np.empty((2, capacity, size))
        self._products = np.zeros((capacity, capacity))  # Of each step with its own change and later ones.
        self.clear()

    def clear(self) -> None:
        self._order: list[int] = []  # The rows in use, oldest first.

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return ((self._steps[row], self._changes[row]) for row in self._order)

    def add(self, step: np.ndarray, change: np.ndarray, least: float = 0.0) -> None:
        """Keep a step and the change in the gradient, if their product is above `least`."""
        if not np.vdot(step, change) > least:
            return
        order = self._order
        order.append(row := order.pop(0) if len(order) == len(self._steps) else len(order))
        self._steps[row], self._changes[row] = step.ravel(), change.ravel()
        self._products[: len(order), row] = self._steps[: len(order)] @ self._changes[row]

    def solve(self, gradient: np.ndarray, metric: Callable, rescale: bool) -> np.ndarray:
        """The inverse Hessian times a gradient, with `metric` as the first guess at that."""
        if not (order := self._order):
            return metric(gradient)
        shape, steps, changes = gradient.shape, self._steps[: len(order)], self._changes[: len(order)]
        products, by_row = self._products.take(order, 0).take(order, 1), np.empty(len(order))
        by_row[order] = amounts = blas.dtrsv(products, (steps @ gradient.ravel())[order])
        direction = metric(gradient - (by_row @ changes).reshape(shape))
        if rescale:
            change = changes[order[-1]].reshape(shape)
            direction *= products[-1, -1] / np.vdot(change, metric(change))
        excess = products.diagonal() * amounts - (changes @ direction.ravel())[order]
        by_row[order] = blas.dtrsv(products, excess, trans=True)
        return direction + (by_row @ steps).reshape(shape)
