"""Random problems against CVXPY: `python -m benchmarks.fuzz --seeds 0:5000`. It needs the `test` extra.

`tests/problems.py` draws the problems and `tests/reference.py` solves them. Each ends in one outcome:

- certified: the gap is within `tol`, and CVXPY found nothing that contradicts it.
- refused: taut says that there is no optimum, or that a coefficient overflows, and the reference agrees.
- unproven: the gap is true but above `tol`, and taut warned of it.
- false: the gap, the objective or the refusal is wrong.
- hang, crash: the fit passed the limit on processor time, or raised or warned of something unforeseen.

The command fails on any of the last three, or if under 99.5% of the problems with an optimum are certified.
"""

import argparse
import shelve
import sys
from collections import Counter
from collections.abc import MutableMapping
from contextlib import nullcontext
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.limits import time_limit

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from problems import draw_wild
from verdicts import Verdict, judge, reference_for

LEAST_CERTIFIED = 0.995


def run(seed: int, seconds: float, references: MutableMapping) -> Verdict:
    drawn = draw_wild(seed)
    drawn.estimator.set_params(n_jobs=1)
    if str(seed) not in references:
        references[str(seed)] = reference_for(drawn)
    try:
        return judge(drawn, references[str(seed)], time_limit(seconds, TimeoutError, processor=True))
    except TimeoutError:
        return Verdict("hang")
    except Exception as error:
        return Verdict("crash", repr(error))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", default="0:500", metavar="A:B", help="from A up to, but without, B")
    parser.add_argument("--seconds", type=float, default=60, help="for each fit, compilation included")
    parser.add_argument("--cache", help="a file for CVXPY's answers; delete it when the problems change")
    options = parser.parse_args()
    counts, matched = Counter[str](), 0
    with shelve.open(options.cache) if options.cache else nullcontext({}) as references, threadpool_limits(1):
        for seed in range(*map(int, options.seeds.split(":"))):
            verdict = run(seed, options.seconds, references)
            counts[verdict.outcome] += 1
            matched += verdict.matched
            if verdict.outcome not in ("certified", "refused"):
                print(f"seed {seed}: {verdict.outcome} {verdict.detail}", flush=True)
    rate = counts["certified"] / max(counts.total() - counts["refused"], 1)
    print(", ".join(f"{count} {outcome}" for outcome, count in counts.most_common()))
    print(f"{rate:.2%} of the problems with an optimum are certified; CVXPY came within 1e-6 on {matched}.")
    return int(rate < LEAST_CERTIFIED or any(counts[outcome] for outcome in ("false", "hang", "crash")))


if __name__ == "__main__":
    sys.exit(main())
