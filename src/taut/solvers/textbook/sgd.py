"""Stochastic gradient descent on mini-batches of shuffled rows, which are read where they lie."""

from collections.abc import Iterator
from dataclasses import dataclass

from taut.objective.problem import Problem
from taut.solvers.textbook.method import Iterate, Start
from taut.solvers.textbook.rates import FirstOrder


@dataclass(frozen=True)
class SGD(FirstOrder):
    """Mini-batch SGD. `FirstOrder` and `Method` describe the other options.

    A step is one batch, and by default each epoch ends in a check. The automatic rate is the largest that is
    stable. By default it follows the "cosine" schedule, or falls as 1/t on sparse rows under a firm penalty.

    Args:
        batch_size: rows to a step.
        epochs: passes over the rows.
        shuffle: whether each epoch takes the rows in a new random order.
    """

    batch_size: int = 32
    epochs: int = 20
    shuffle: bool = True

    length = "epochs"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_count("batch_size")

    def steps_from(self, problem: Problem, start: Start) -> Iterator[Iterate]:
        from taut.solvers.textbook.sgd_epochs import Epochs

        run = Epochs(self, problem, start)
        for _ in range(1 if start.memory else self.epochs):
            order = start.rng.permutation(run.rows) if self.shuffle else run.rows
            while len(order):
                count = self.check_every - run.taken % self.check_every if self.check_every else len(order)
                rows, order = order[: count * run.batch_size], order[count * run.batch_size :]
                yield run.advance(rows)
        run.remember()
