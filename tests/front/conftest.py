import datetime as dt

import numpy as np
import polars as pl
import pytest

import taut

WORDS = ["great", "poor", "fast", "slow", "delivery", "service", "quality", "late", "friendly", "broken"]


@pytest.fixture(scope="session")
def orders():
    """A table with every role, whose price is a known linear function plus noise."""
    rng, n = np.random.default_rng(0), 300
    region, size = rng.choice(["North", "South", "Zürich"], n), rng.normal(20, 30, n).round(2)
    price = 3000 + 10 * size + 400 * (region == "North") + rng.normal(0, 50, n)
    return pl.DataFrame(
        {
            "order_id": np.arange(1001, 1001 + n),
            "day": [dt.date(2022, 1, 1) + dt.timedelta(int(days)) for days in rng.integers(0, 700, n)],
            "region": region,
            "size": size,
            "income": pl.Series(rng.integers(900, 90_000, n)).scatter([5, 50, 51, 200], None),
            "note": [" ".join(rng.choice(WORDS, 5)) for _ in range(n)],
            "price": price.round(2),
        }
    )


@pytest.fixture(scope="session")
def priced(orders):
    return taut.fit(orders, "price", alpha=1e-4)
