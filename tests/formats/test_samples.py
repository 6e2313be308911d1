"""What users stored with an earlier release still opens. Never edit a sample: add another."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.harness import ADVISOR_BETA
from tests.web.fakes import FakeTavily

SAMPLES = sorted((Path(__file__).parent / "samples").iterdir())


def read(file):
    return json.loads(file.read_text(encoding="utf-8"))


@pytest.fixture(params=SAMPLES, ids=lambda folder: folder.name)
def sample(request):
    return request.param


@pytest.fixture
def gateway(start_gateway, sample, tmp_path, fake_anthropic, fakes):
    """A gateway on the state folder that the sample's release left."""
    (tmp_path / "sealing.keys").write_bytes((sample / "sealing.keys").read_bytes())
    with closing(sqlite3.connect(tmp_path / "secondchair.db")) as database:
        database.executescript((sample / "database.sql").read_text(encoding="utf-8"))
    return start_gateway(
        {
            "state_dir": tmp_path,
            "upstreams": {"claude": fake_anthropic.settings()},
            "search": fakes(FakeTavily).settings(),
            "ledger": {"keep_days": 36_500},
        }
    )


def test_an_old_key_and_history_give_the_very_same_prompt(gateway, sample, model):
    """The history has every kind of sealed block, and the prompt every stand-in's description."""
    key = (sample / "gateway.key").read_text().strip()
    headers = {"authorization": f"Bearer {key}", "anthropic-beta": ADVISOR_BETA}
    response = gateway.http.post(
        "/v1/messages", json=read(sample / "request.json"), headers=headers
    )
    assert response.status_code == 200, response.text
    assert model.requests[0].body == read(sample / "prompt.json")


def test_an_old_ledger_adds_up_as_it_did(gateway, sample):
    report = gateway.run("usage", "--by", "pair", "--since", "2027-01-01", "--format", "json")
    assert json.loads(report.stdout) == read(sample / "usage.json")
