"""Seeded cases in a child process, under a cap on its memory and on each case's time."""

import faulthandler
import os
import subprocess
import sys
import traceback
import warnings
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

MOST_BYTES = 3 << 30
MOST_SECONDS = 120


def run_capped(module, function, seeds):
    """Fail if `function(seed, folder)` raises, crashes or passes a cap. Returns what the cases returned."""
    command = [sys.executable, __file__, module, function, str(seeds.start), str(seeds.stop)]
    # Each thread reserves memory, so the cap would otherwise depend on the number of cores.
    threads = {"OPENBLAS_NUM_THREADS": "2", "POLARS_MAX_THREADS": "2"}
    child = subprocess.run(command, capture_output=True, text=True, env=os.environ | threads, check=False)
    assert child.returncode == 0, f"The last seeds: {child.stdout[-60:]!r}\n{child.stderr[-4000:]}"
    return [line.partition(" ")[2] for line in child.stdout.splitlines()]


def main(module, function, start, stop):
    """For a longer search: `python tests/capped.py test_model_fuzz check 0 100000`."""
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    case, failed = getattr(import_module(module), function), False
    warnings.simplefilter("ignore", UserWarning)
    for seed in range(int(start), int(stop)):
        print(seed, end=" ", flush=True)
        faulthandler.dump_traceback_later(MOST_SECONDS, exit=True)
        with TemporaryDirectory() as folder:
            try:
                print(case(seed, Path(folder)))
            except KeyboardInterrupt:
                raise
            except BaseException:  # A panic in a library written in Rust is no Exception.
                failed = True
                print("failed")
                print(f"Seed {seed}:", traceback.format_exc(limit=-4)[-1500:], file=sys.stderr)
    sys.exit(failed)


if __name__ == "__main__":
    main(*sys.argv[1:])
