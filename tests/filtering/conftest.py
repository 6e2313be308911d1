import pytest

from tests.filtering.scenes import TOWER
from tests.web.fakes import FakeTavily, Found


@pytest.fixture
def search(fakes):
    """A provider that gives whole pages, which is what there is to filter."""
    return fakes(FakeTavily)


@pytest.fixture
def tower(site, search):
    """The URL of a long page, which is also the one hit of any search."""
    url = site.page("/tower", TOWER, "text/plain")
    search.results = [Found(url, "The tower", "A guide.", page=TOWER)]
    return url


@pytest.fixture
def config(upstream, site, search):
    return {
        "upstreams": {"fake": upstream.settings()},
        "search": search.settings(),
        "fetch": site.settings(),
        "filter": {"cpu_seconds": 1, "memory_bytes": 50_000_000, "max_calls": 5},
    }


@pytest.fixture
def gateway(gateways, config):
    return gateways(config)
