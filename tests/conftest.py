"""Fixtures for every test. tests/harness/__init__.py shows how to use them."""

import json
from contextlib import ExitStack, closing

import pytest

pytest.register_assert_rewrite("tests.harness")

from tests.harness import FakeAnthropic, FakeModel, FakeOpenAI, Gateway  # noqa: E402
from tests.harness.disk import SmallDisk  # noqa: E402
from tests.web.fakes import FakeSearxng, FakeSite  # noqa: E402

UPSTREAMS = {"anthropic": FakeAnthropic, "openai": FakeOpenAI}


class Fakes:
    """One server for each class and name, so that its address, and so a gateway, can be shared."""

    def __init__(self):
        self.model = FakeModel()
        self.running = {}

    def __call__(self, kind, name=""):
        if (kind, name) not in self.running:
            self.running[kind, name] = kind(self.model)
        return self.running[kind, name]


@pytest.fixture(scope="session")
def fakes():
    fakes = Fakes()
    yield fakes
    for fake in fakes.running.values():
        fake.close()


@pytest.fixture(autouse=True)
def model(fakes):
    fakes.model.reset()
    yield fakes.model
    for fake in fakes.running.values():
        fake.reset()
    if refusals := fakes.model.take_refusals():
        pytest.fail("A fake upstream refused a request:\n" + "\n".join(refusals), pytrace=False)


@pytest.fixture(scope="session")
def fake_anthropic(fakes):
    return fakes(FakeAnthropic)


@pytest.fixture(scope="session")
def fake_openai(fakes):
    return fakes(FakeOpenAI)


@pytest.fixture
def site(fakes):
    return fakes(FakeSite)


@pytest.fixture
def search(fakes):
    return fakes(FakeSearxng)


@pytest.fixture(params=UPSTREAMS)
def upstream(request, fakes):
    return fakes(UPSTREAMS[request.param])


@pytest.fixture(params=[False, True], ids=["plain", "streamed"])
def stream(request):
    return request.param


@pytest.fixture(scope="session")
def gateways():
    running = {}

    def shared(config=None, **options):
        key = json.dumps([config, options], default=str)
        if key not in running:
            running[key] = stack.enter_context(Gateway(config, **options))
        return running[key]

    with ExitStack() as stack:
        yield shared


@pytest.fixture
def start_gateway():
    with ExitStack() as stack:
        yield lambda config=None, **options: stack.enter_context(Gateway(config, **options))


@pytest.fixture
def disk(tmp_path):
    with closing(SmallDisk(tmp_path / "disk")) as disk:
        yield disk


@pytest.fixture
def gateway(gateways, upstream):
    return gateways({"upstreams": {"fake": upstream.settings()}, "tools": {"advisor": "local"}})
