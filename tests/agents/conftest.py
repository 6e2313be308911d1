"""`gateway` is in front of each kind of upstream in turn; `office` in front of the Claude API."""

import pytest

from tests.agents.talking import SEALING_KEY, settings
from tests.clouds.fakes import ENV, FakeBedrock
from tests.harness import FakeAnthropic, FakeOpenAI, Gateway
from tests.operations.postgres import postgres, postgres_url  # noqa: F401

UPSTREAMS = {"anthropic": FakeAnthropic, "bedrock": FakeBedrock, "openai": FakeOpenAI}


@pytest.fixture
def in_front_of(gateways, fakes, site, search):
    def gateway(kind):
        web = {"search": search.settings(), "fetch": site.settings()}
        config = settings(fakes(UPSTREAMS[kind]), retention="standard", **web)
        return gateways(config, env=ENV)

    return gateway


@pytest.fixture(params=UPSTREAMS)
def gateway(request, in_front_of):
    return in_front_of(request.param)


@pytest.fixture
def office(in_front_of):
    return in_front_of("anthropic")


@pytest.fixture(scope="module")
def shared_database(postgres):  # noqa: F811
    return postgres.new_database()


@pytest.fixture(scope="module")
def on_postgresql(fake_anthropic, shared_database):
    config = settings(fake_anthropic, database_url=shared_database)
    with Gateway(config, env=SEALING_KEY) as gateway:
        yield gateway
