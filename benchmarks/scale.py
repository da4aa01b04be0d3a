"""Data beyond memory and on a Dask cluster. It needs Linux, and temporary space for twice `--gigabytes`."""

import argparse
import tempfile
from pathlib import Path

from benchmarks import scale_cluster, scale_files
from benchmarks.report import environment
from benchmarks.scale_data import shards_in

PARTS = ("files", "sgd", "dask-ml", "workers")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.scale", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="the parts to run")
    parser.add_argument("--gigabytes", type=float, default=8.0, help="of X; the races use a quarter of it")
    parser.add_argument("--limit", type=float, default=60.0, help="the most seconds for a fit by Dask-ML")
    options = parser.parse_args()
    whole, quarter = shards_in(options.gigabytes), shards_in(options.gigabytes / 4)
    print(environment(["dask", "polars", "sklearn", *["dask_ml"] * ("dask-ml" in options.only)]), end="\n\n")
    with tempfile.TemporaryDirectory(prefix="taut-benchmark-") as folder:
        # The files go first, while this process is small: a child's peak memory starts from its parent's.
        parts = {
            "files": lambda: scale_files.whole_job(Path(folder), whole),
            "sgd": lambda: scale_files.against_sgd(Path(folder), quarter),
            "dask-ml": lambda: scale_cluster.against_dask_ml(quarter, options.limit),
            "workers": lambda: scale_cluster.one_worker_against_two(whole),
        }
        for name, part in parts.items():
            if name in options.only:
                print(part(), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
