import pytest
from distributed import Client, LocalCluster

from tests import tiny_encoder


@pytest.fixture(scope="session")
def cluster():
    """Two worker processes on loopback, shared by all tests."""
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as running:
        yield running


@pytest.fixture
def on_cluster(cluster):
    """Inside `with on_cluster():` Dask work goes to the cluster; outside it, to threads."""
    return lambda: Client(cluster)


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """The folder of a sentence encoder that knows the words of `tests.tiny_encoder`."""
    return str(tiny_encoder.build(tmp_path_factory.mktemp("encoder")))
