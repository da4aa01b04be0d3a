import logging

import pytest


@pytest.fixture(scope="session")
def cluster():
    """Two worker processes on loopback. Its client is not the default, so other tests stay in-process."""
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as workers,
        Client(workers, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(cluster):
    """The cluster's client, active for one test."""
    with cluster.as_current():
        yield cluster
