"""`cloud` is each cloud's fake in turn, and `gateway` is in front of it."""

import pytest

from tests.clouds.fakes import CLOUDS, ENV


@pytest.fixture(params=CLOUDS)
def cloud(request, fakes):
    return fakes(CLOUDS[request.param])


@pytest.fixture
def gateway(gateways, cloud):
    config = {"retention": "standard", "upstreams": {"cloud": cloud.settings()}}
    return gateways(config, env=ENV)
