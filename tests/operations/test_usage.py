import csv
import json
from datetime import UTC, datetime

import pytest
from click.testing import CliRunner

from secondchair.cli import main
from secondchair.wire.record import ToolRun
from tests.harness import ADVISOR, EXECUTOR
from tests.operations.records import model_call, record, write

FORMULA = '=HYPERLINK("x"),1'
NEW_YEAR = datetime(2027, 1, 1, tzinfo=UTC).timestamp()


@pytest.fixture
def usage(database, storage, tmp_path):
    executor = model_call(input_tokens=10**6)
    advisor = model_call(ADVISOR, "advisor", input_tokens=10**6)
    consulted = [ToolRun("advisor", 0, 1, "ok")]
    write(
        database,
        record(executor, advisor, advisor=ADVISOR, runs=consulted, key="app", at=NEW_YEAR - 1),
        record(executor, advisor=ADVISOR, key="app", at=NEW_YEAR),
        record(model_call("-qwen", input_tokens=7), model="-qwen", key=FORMULA, at=NEW_YEAR),
    )
    file = tmp_path / "secondchair.toml"
    file.write_text("\n".join(f"{key} = {json.dumps(value)}" for key, value in storage.items()))

    def run(*arguments):
        result = CliRunner().invoke(main, ["usage", *arguments, "--config", str(file)])
        assert result.exit_code == 0, result.output
        return result.stdout

    return run


def test_each_grouping_adds_up_and_no_price_is_unknown(usage):
    def costs(by, *fields):
        rows = json.loads(usage("--by", by, "--format", "json"))["rows"]
        return {" ".join(row[field] for field in fields or [by]): row["cost"] for row in rows}

    assert costs("day") == {"2026-12-31": 8, "2027-01-01": None}
    assert costs("key") == {"app": 11, FORMULA: None}
    assert costs("model") == {EXECUTOR: 6, ADVISOR: 5, "-qwen": None}
    assert costs("pair", "executor", "advisor") == {f"{EXECUTOR} {ADVISOR}": 11, "-qwen ": None}
    total = json.loads(usage("--format", "json"))["total"]
    assert (total["cost"], total["known_cost"], total["advisor_share"]) == (None, 11, None)
    assert json.loads(usage("--until", "2026-12-31", "--format", "json"))["total"]["cost"] == 8


def test_the_table_gives_the_consult_rate_the_share_and_the_verdict_on_caching(usage):
    lines = [" ".join(line.split()) for line in usage("--by", "pair").splitlines()]
    assert f"{EXECUTOR} {ADVISOR} 2 3,000,000 0 0 0 0 $11.00 50% 45% would lose $1.25" in lines
    assert "-qwen – 1 7 0 0 0 0 unknown – – –" in lines
    assert "no requests" in usage("--since", "2030-01-01")


def test_a_formula_stays_text_in_csv(usage):
    text = usage("--by", "key", "--by", "model", "--format", "csv")
    rows = {row["model"]: row for row in csv.DictReader(text.splitlines())}
    assert (rows["'-qwen"]["key"], rows["'-qwen"]["cost"]) == (f"'{FORMULA}", "")
    assert rows[ADVISOR]["caching_would_save"] == "-1.25"
