import pytest

from tests.clouds.fakes import ENV, FakeBedrock
from tests.harness import FakeOpenAI

PLATFORMS = {"bedrock": FakeBedrock, "openai": FakeOpenAI}


@pytest.fixture(params=PLATFORMS)
def platform(request, fakes):
    return fakes(PLATFORMS[request.param])


@pytest.fixture
def gateway(gateways, platform, site, search):
    """Everything else is left at its default, `zdr` included."""
    settings = {
        "upstreams": {"fake": platform.settings()},
        "search": search.settings(),
        "fetch": site.settings(),
    }
    return gateways(settings, env=ENV)
