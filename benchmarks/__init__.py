"""The race between taut and its peers: `python -m benchmarks --help`. It needs `fork` and the `peers` extra.

adelie pins NumPy 1 but works with 2, so it is not in the extra: `pip install ipython`, then
`pip install --no-deps adelie`. A peer that is not installed is skipped.

**The task.** Everyone minimises the same objective, with alpha = 1/n. Least squares and quantiles have no
penalty, and "max/20" is a twentieth of the alpha that zeroes every coefficient. A fit counts if it ends
within 1e-6 of the optimum, relatively (1e-4 for the hinge and the hard margin), as judged by `problem.py` in
float64 NumPy. The optimum is the lowest objective that anyone found, including a tight fit by taut or, if
taut fails, by a peer. A peer whose parameters were converted wrongly therefore shows up as never arriving.

**taut** runs at its defaults on C-ordered or CSR data, with `tol` equal to that accuracy. The public `fit` is
timed, and its certificate must have converged.

**Peers** get their preferred layout outside the timing. Each solver is tried on all cores and on one, at the
loosest sufficient tolerance on a ladder with two rungs a decade. The intercept is unpenalised. Solvers that
penalise it get an `intercept_scaling`, shown in their name; several are tried for dual solvers, which a large
one slows down. Hinges race without an intercept, and taut is then timed with one too.

**Timing.** Every contestant has a process of its own and a warm-up, so no import or compilation is counted.
The time is the best of several fits, or of fewer when a fit takes seconds. A fit that is clearly slower than
the best peer so far is cut off. The likely winners go first, led by the one that `--remember` noted in
`favourites.json`. Once an input has used its `--budget` no further solver starts, and the table says how many
were tried: `--budget inf` is the exhaustive race.

To profile one input:

    from benchmarks.catalog import load

    problem = load("softmax mnist")
    problem.estimator().fit(problem.X, problem.y)

`python -m benchmarks.footprint` measures memory and start-up time.
"""
