import pytest

from secondchair.config import parse
from secondchair.engine.keyring import KEYS_VARIABLE, new_key, written
from secondchair.store.ledger import opened
from tests.harness import UPSTREAM_KEY_ENV
from tests.operations.postgres import postgres, postgres_url  # noqa: F401


@pytest.fixture(params=["sqlite", "postgres"])
def storage(request, tmp_path):
    """The settings that choose an empty database of each kind."""
    if request.param == "sqlite":
        return {"state_dir": str(tmp_path)}
    return {"state_dir": str(tmp_path), "database_url": request.getfixturevalue("postgres_url")}


@pytest.fixture
def database(storage):
    with opened(parse(storage)) as database:
        yield database


@pytest.fixture
def start(start_gateway, fake_anthropic):
    """Start a gateway that holds its upstream's key. Those of one test share a sealing key."""
    env = {KEYS_VARIABLE: written(new_key())}
    upstreams = {"claude": fake_anthropic.settings(api_key_env=UPSTREAM_KEY_ENV)}
    return lambda **config: start_gateway({"upstreams": upstreams, **config}, env=env)
