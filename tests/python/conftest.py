import pytest

pytest.register_assert_rewrite("ranks")

from ranks import Cluster  # noqa: E402


@pytest.fixture
def cluster():
    with Cluster(workers=2) as started:
        yield started
