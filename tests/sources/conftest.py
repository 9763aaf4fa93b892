import pytest

from tests.sources.feeds import Cluster, Logs


@pytest.fixture
def follow(tmp_path):
    followed = []

    def start(*patterns):
        followed.append(Logs(tmp_path, *patterns))
        return followed[-1]

    yield start
    for logs in followed:
        logs.watch.close()


@pytest.fixture
def cluster():
    cluster = Cluster()
    yield cluster
    cluster.producer.close()
