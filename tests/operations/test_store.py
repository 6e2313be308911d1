import random
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from secondchair.config import parse
from secondchair.store import ledger, tables
from secondchair.store.database import Database, Schema
from secondchair.store.key import peek
from secondchair.store.reports import Reports
from secondchair.store.totals import DAY, OTHER
from secondchair.wire.errors import SetupError
from secondchair.wire.record import Decision, ToolRun
from tests.operations.records import MODELS, add_key, model_call, record, rows, total, write
from tests.operations.schemas import differences

INCOMPRESSIBLE = "".join(map(chr, random.Random(0).sample(range(0x20000, 0x2A000), 3000)))
TEXT = st.text(st.sampled_from("a\x00\ud800\x1b\n'\"\\%😀"), max_size=5) | st.just(INCOMPRESSIBLE)
JUNK = st.recursive(
    st.none() | st.integers() | st.floats() | TEXT,
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(["type", "model", "input_tokens", "web_search_requests"]), inner
        )
    ),
    max_leaves=4,
)
USAGE_FIELDS = ["input_tokens", "output_tokens", "cache_creation", "iterations", "server_tool_use"]


def test_the_revisions_lead_to_the_tables(storage):
    database = Database(parse(storage))
    assert differences(database, tables.SCHEMA) == []
    database.close()


def test_many_processes_can_make_the_schema_at_once(storage):
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda name: add_key(storage, name), "abcd"))) == 4


def test_an_older_schema_is_migrated_and_a_newer_one_refused(database, tmp_path):
    revisions = shutil.copytree(tables.SCHEMA.revisions, tmp_path / "100% new" / "ledger")
    (revisions / "0002_more.py").write_text(
        "from alembic import op\n"
        "revision, down_revision = '0002', '0001'\n"
        "def upgrade(): op.execute('CREATE TABLE more (id INTEGER)')\n"
    )
    write(database, record())
    database.upgrade(Schema(tables.metadata, revisions))
    assert sa.inspect(database.engine).has_table("more")
    assert rows(database) == 1
    with pytest.raises(SetupError, match="Upgrade secondchair"):
        database.upgrade(tables.SCHEMA)


def test_a_database_in_a_narrow_encoding_is_refused_and_one_in_none_works(postgres):
    with (
        pytest.raises(SetupError, match="LATIN1"),
        ledger.opened(parse({"database_url": postgres.new_database("LATIN1")})),
    ):
        pass
    with ledger.opened(parse({"database_url": postgres.new_database("SQL_ASCII")})) as database:
        write(database, record(key="営業"))
        assert list(Reports(database).usage("key")) == [("営業",)]


def test_a_write_that_is_repeated_counts_once(database):
    first, second = (record(model_call(input_tokens=n)) for n in (10, 200))
    write(database, first)
    write(database, first)
    entries = write(database, first, second, second)
    assert (rows(database), total(database).requests, total(database).input_tokens) == (2, 2, 210)
    assert Reports(database).entry(second.id) == entries[1]


@settings(
    max_examples=40,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(text=TEXT, usage=st.dictionaries(st.sampled_from(USAGE_FIELDS), JUNK))
def test_no_name_or_count_can_spoil_a_batch(database, text, usage):
    odd = record(
        model_call(text, **{"input_tokens": 1, **usage}),
        model=text,
        advisor=text,
        cause=text,
        changes=[text],
        decisions=[Decision(text, "refused", text)],
        runs=[ToolRun("advisor", 0, 1, "unavailable", text)],
    )
    odd.endpoint = text
    for entry in write(database, odd, record()):
        assert Reports(database).entry(entry.id) == entry


def test_made_up_models_and_reasons_do_not_multiply_the_sums(database):
    write(
        database,
        *(
            record(model=f"m{n}", status=404, decisions=[Decision("field", "refused", f"f{n}")])
            for n in range(700)
        ),
        record(model_call("served", input_tokens=1), model="served"),
    )
    reports = Reports(database)
    assert {model: u.requests for (model,), u in reports.usage("model").items()} == {
        OTHER: 700,
        "served": 1,
    }
    events = reports.events("policy", 1000)
    assert (len(events), sum(row.times for row in events)) == (ledger.REASONS_A_DAY + 1, 700)


def test_only_what_is_past_keeping_is_purged_a_little_at_a_time(database, monkeypatch):
    monkeypatch.setattr(ledger, "PURGE_ROWS", 2)
    now = time.time()
    write(database, *(record(at=now - days * DAY) for days in (0, 30, 31, 32, 33, 34, 400)))
    books = ledger.Ledger(database, MODELS)
    assert [books.purge(keep_days=30), books.purge(keep_days=30)] == [False, True]
    assert rows(database) == total(database).requests == 2


def test_the_quick_look_at_the_keys_never_mistakes_a_damaged_file_for_an_empty_one(tmp_path):
    storage = {"state_dir": str(tmp_path)}
    assert peek(parse(storage)) == []
    add_key(storage, "one")
    assert [key.name for key in peek(parse(storage))] == ["one"]
    file = tmp_path / "secondchair.db"
    assert file.stat().st_mode & 0o777 == 0o600
    file.write_bytes(b"damaged" * 1000)
    assert peek(parse(storage)) is None


@pytest.mark.parametrize("url", ["mysql://me:hunter2@db/x", "hunter2", "postgres://me:hunter2@h:x"])
def test_a_wrong_database_url_is_explained_without_its_password(url):
    with pytest.raises(SetupError, match="not a PostgreSQL address") as raised:
        Database(parse({"database_url": url}))
    assert "hunter2" not in str(raised.value)


def test_the_indexes_of_rare_requests_hold_only_those(database):
    indexes = sa.inspect(database.engine).get_indexes(tables.requests.name)
    where = f"{database.engine.name}_where"
    partial = {each["name"] for each in indexes if where in each.get("dialect_options", {})}
    assert partial == {f"ledger_requests_{name}" for name in tables.SHOWN}


def test_paging_meets_each_entry_once_whatever_its_time(database):
    times = [1_800_000_000 + random.Random(number // 2).random() for number in range(200)]
    written = write(database, *(record(at=at) for at in times))
    seen = [""]
    for _ in written:
        seen += [entry.id for entry in Reports(database).latest(1, before=seen[-1])]
    assert sorted(seen[1:]) == sorted(entry.id for entry in written)
