"""What taut raises and warns. Each message names the cause and the remedy."""


class DataError(ValueError):
    """The data cannot be read or fitted as it is. The command exits with 1."""


class UsageError(ValueError):
    """An option or argument is wrong, whatever the data. The command exits with 2."""


class ConvergenceWarning(UserWarning):
    """A fit ended without proving that it is within `tol` of the optimum, or some coefficients diverge."""
