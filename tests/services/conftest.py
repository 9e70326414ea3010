import pytest

import servers


@pytest.fixture
def redis(lookback):
    return servers.redis(lookback)


@pytest.fixture
def python(lookback):
    return servers.python(lookback)
