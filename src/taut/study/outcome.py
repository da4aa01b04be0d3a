"""A finished study, and the ways to look at it."""

import os
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from taut.errors import UsageError
from taut.evaluation import LearningCurve, Results
from taut.model.atomic import replacing
from taut.report import describe_results, printable, results_as_dict

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.figure import Figure

    from taut.study.selection import Candidate


@dataclass(frozen=True, kw_only=True, repr=False)
class Study(Results):
    """A model, with its scores on rows that played no part in making it.

    `call` repeats the study. `fitted` holds the model's training rows, for what is worked out on request.
    """

    call: str = ""
    fitted: "Candidate | None" = None

    def __repr__(self) -> str:
        return "\n".join([describe_results(self), *(printable(f"\nWarning: {w}") for w in self.warnings)])

    def _repr_html_(self) -> str:
        from taut.report.page import fragment

        return fragment(self)

    def to_dict(self) -> dict[str, Any]:
        """What `taut fit --json` prints."""
        return results_as_dict(self)

    def summary(self, robust: bool = False) -> "pl.DataFrame":
        """The coefficients with standard errors, 95% intervals and p-values, or the reason for having none.

        Standard errors are clustered if the study has groups or times, and otherwise `robust` on request.
        """
        from taut.training.inference import summarise

        fitted = self._fitted()
        return summarise(self.model, fitted.settings, *fitted.features.fitted, robust)

    def learning_curve(self) -> LearningCurve:
        """Training and validation error against the number of rows. It refits the model several times."""
        return self._curve

    def figures(self) -> dict[str, "Figure"]:
        """The plots: effects, tuning and learning; and residuals, or roc, calibration and confusion."""
        from taut.report.figures import draw

        return draw(self, self._curve if self.fitted else None)

    def report(
        self, path: str | os.PathLike[str], summary: "pl.DataFrame | None" = None, command: str | None = None
    ) -> None:
        """Write one self-contained HTML page, with the result of `summary` if that is given."""
        from taut.report.page import page

        with replacing(path, self.model.origin.inputs) as stream:
            stream.write(page(self, self.figures(), summary, command or self.call).encode(errors="replace"))

    @cached_property
    def _curve(self) -> LearningCurve:
        return self._fitted().learning_curve()

    def _fitted(self) -> "Candidate":
        if self.fitted is None:
            raise UsageError("That needs the training rows, which only a study from taut.fit has.")
        return self.fitted
