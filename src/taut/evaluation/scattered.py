"""Scores with intervals for forecasts in partitions.

Rows are summed into a bounded number of units, a group always into the same one. Units are as independent as
their rows or groups are, so the ordinary metrics apply to them.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from taut.evaluation.forecasts import Forecast
from taut.matrix.parallel import thread_count, using_threads
from taut.metrics import Groups, Score, scores
from taut.partitions import Partitions
from taut.partitions.draws import draws
from taut.tables.scattered import sample_size, sampling_rates

UNITS = 1 << 14
# Scores share a rank of the AUC only within one of so many steps, or of fewer for each of many classes.
_RANKS, _ALL_RANKS = 1 << 15, 1 << 19


@dataclass(frozen=True, kw_only=True)
class ScatteredForecast(Forecast):
    """Its own rows are a sample, for plots. Its scores are of all the `parts`, whose groups are their units.

    `by_class` has each class's known rows, their weight and their squared weight; regression has one class.
    """

    parts: Partitions
    count: int
    grouped: bool
    by_class: np.ndarray
    threads: int
    known_scores: dict[Any, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, parts: Partitions) -> "ScatteredForecast":
        """Each partition is a `Forecast`, or None."""
        shapes = parts.collect(lambda _, part: part and _shape(part))
        *firsts, count = accumulate((shape[0] if shape else 0 for shape in shapes), initial=0)
        _, ends, counts, by_class = zip(*filter(None, shapes), strict=True)
        grouped = len(set().union(*ends)) > 1
        rates = sampling_rates(np.sum(counts, axis=0), sample_size(16 * len(counts[0])))
        sample = Forecast.pooled(
            parts.fold(lambda index, part: part and [_drawn(part, firsts[index], rates)])
        )

        def in_units(index: int, part: Forecast | None) -> Forecast | None:
            if part is None:
                return None
            numbers: Any = part.groups if grouped else firsts[index] + np.arange(part.n_rows)
            return replace(part, groups=numbers & (UNITS - 1))

        own: Any = {"count": count, "grouped": grouped, "by_class": sum(by_class), "threads": thread_count()}
        return cls(**vars(sample), parts=parts.viewed(in_units), **own)

    def settled(self, quantile: float | None) -> "ScatteredForecast":
        """With its scores worked out now, while the workers are there."""
        self.scores(quantile)
        self.confusion()
        return self

    @property
    def n_rows(self) -> int:
        return self.count

    @property
    def units(self) -> Groups:
        return None

    @property
    def in_one_group(self) -> bool:
        return self.groups is not None and not self.grouped

    def confusion(self) -> np.ndarray | None:
        if self.ranking is not None and "confusion" not in self.known_scores:
            self.known_scores["confusion"] = self._fold(Forecast.confusion)
        return self.known_scores.get("confusion")

    def score(self, name: str, quantile: float = 0.5) -> Score | None:
        if (key := (name, name == "pinball" and quantile)) not in self.known_scores:
            self.known_scores[key] = (self._of_values if self.ranking is None else self._of_classes)(
                name, quantile
            )
        return self.known_scores[key]

    def _of_values(self, name: str, quantile: float) -> Score | None:
        def squares(part: Forecast) -> np.ndarray:
            return np.square(part.truth - part.predicted)

        if name == "rmse":
            return scores.root_mean(*self._means(squares))
        if name == "mae":
            return scores.mean_loss(*self._means(lambda part: np.abs(part.truth - part.predicted)))
        if name == "pinball":
            losses = self._means(lambda part: scores.pinball_losses(part.truth - part.predicted, quantile))
            return scores.mean_loss(*losses)
        first = self.truth[0]
        total, varied = self._fold(lambda p: (p.weights @ (p.truth - first), int((p.truth != first).any())))
        mean = first + total / self.by_class[1].sum()
        if not varied:
            return None
        return scores.explained(self._means(squares)[0], *self._means(lambda p: np.square(p.truth - mean)))

    def _of_classes(self, name: str, quantile: float) -> Score | None:
        if name == "accuracy":
            correct, weights, groups = self._means(lambda part: part.predicted == part.truth)
            rows = float(weights.sum() ** 2 / self._fold(lambda part: part.weights @ part.weights))
            return scores.accuracy(correct, weights, groups, rows)
        if name == "auc":
            return self._auc()
        if self.log_p is None or not self.by_class[0].any():
            return None
        return scores.mean_loss(*self._means(_surprise, only_known=True))

    def _auc(self) -> Score | None:
        """One pass counts the weight at each rank, and a second places the rows among them."""
        assert self.ranking is not None
        present = np.flatnonzero(self.by_class[0]).tolist()
        if len(present) < 2:
            return None
        classes = [1] if self.ranking.shape[1] == 2 else present
        edges = {k: _edges(_towards(self, k), min(_RANKS, _ALL_RANKS // len(classes))) for k in classes}

        def ranked(part: Forecast, k: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            return (
                part.truth == k,
                edges[k].searchsorted(_towards(part, k), "right"),
                part.weights * part.known,
            )

        masses = self._fold(
            lambda p: tuple(scores.rank_masses(*ranked(p, k), len(edges[k]) + 1) for k in edges)
        )

        def placed(part: Any) -> tuple[np.ndarray, ...]:
            each = (scores.placements(*ranked(part, k), mass) for k, mass in zip(edges, masses, strict=True))
            ends = (part.weights * (part.truth == k) for k in (present[0], present[-1]))
            return tuple(_by_unit(part, terms) for terms in (sum(each) / len(edges), part.weights, *ends))

        influence, weights, *ends = self._fold(placed)
        _, mass, squares = self.by_class[:, present]
        counts = [scores.effective_count(units, None) for units in ends] if self.grouped else []
        fewest = float(min([*(mass**2 / squares), *counts]))
        value = sum(map(scores.area, masses)) / len(masses)
        influence, weights = influence[weights > 0], weights[weights > 0]
        return scores.area_score(
            value, influence, self._as_groups(weights), weights, lambda: fewest, len(present)
        )

    def _means(
        self, values: Callable[[Forecast], np.ndarray], only_known: bool = False
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """The mean, the weight and the group of each unit that has rows."""

        def sums(part: Forecast) -> tuple[np.ndarray, ...]:
            weights = part.weights * part.known if only_known else part.weights
            return tuple(_by_unit(part, terms) for terms in (weights * values(part), weights, part.weights))

        totals, weights, occupied = self._fold(sums)
        totals, weights = totals[occupied > 0], weights[occupied > 0]
        return totals / np.where(weights > 0, weights, 1), weights, self._as_groups(weights)

    def _as_groups(self, units: np.ndarray) -> np.ndarray | None:
        return np.arange(len(units)) if self.grouped else None

    def _fold(self, job: Callable[[Forecast], Any]) -> Any:
        with using_threads(self.threads):
            return self.parts.fold(partial(_unless_empty, job))


def _unless_empty(job: Callable[[Forecast], Any], index: int, part: Forecast | None) -> Any:
    return part and job(part)


def _by_unit(part: Any, values: Any) -> np.ndarray:
    return np.bincount(part.groups, values, UNITS)


def _strata(part: Forecast) -> np.ndarray:
    """Each row's class, counting from 1. Rows of no class come first."""
    return np.zeros(part.n_rows, np.intp) if part.ranking is None else part.truth + 1


def _shape(part: Forecast) -> tuple[int, set[int], np.ndarray, np.ndarray]:
    """The rows, the lowest and highest group, the rows of each stratum, and the figures of `by_class`."""
    size, strata = 1 if part.ranking is None else part.ranking.shape[1] + 1, _strata(part)
    known = np.ones(part.n_rows) if part.ranking is None else part.known
    by_class = np.array([np.bincount(strata, known * part.weights**power, size) for power in range(3)])
    ends = set() if part.groups is None else {part.groups.min(), part.groups.max()}
    return part.n_rows, ends, np.bincount(strata, minlength=size), by_class[:, size > 1 :]


def _drawn(part: Forecast, first: int, rates: np.ndarray) -> Forecast:
    chances = rates[_strata(part)]
    rows = np.flatnonzero(draws(first + np.arange(part.n_rows), 0) < chances)
    columns: list[Any] = [None if (c := getattr(part, f.name)) is None else c[rows] for f in fields(part)]
    return replace(Forecast(*columns), weights=part.weights[rows] / chances[rows])


def _surprise(part: Any) -> np.ndarray:
    return np.where(part.known, -part.log_p[np.arange(part.n_rows), part.truth], 0.0)


def _towards(part: Any, k: int) -> np.ndarray:
    return part.ranking[:, k] - (part.ranking[:, 0] if part.ranking.shape[1] == 2 else 0.0)


def _edges(sample: np.ndarray, count: int) -> np.ndarray:
    """Steps of about as many rows, and even steps beside them for the tails that a sample misses."""
    distinct = np.unique(sample[np.isfinite(sample)])
    low, high = distinct.min(initial=0.0), distinct.max(initial=0.0)
    even = np.linspace(2 * low - high - 1, 2 * high - low + 1, count // 8)
    # Halfway, so that rounding in a score cannot move its row across an edge.
    return np.union1d(((distinct[1:] + distinct[:-1]) / 2)[:: len(distinct) // count + 1], even)
