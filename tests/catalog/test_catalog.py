import json
import typing

import pytest
from anthropic.types.beta import BetaToolUnionParam, message_create_params

from secondchair.catalog import load_catalog
from secondchair.wire.errors import SetupError
from tests.harness import SHARED, needs

CATALOG = load_catalog()


def reference(name):
    file = SHARED / "reference" / name
    needs(file.exists(), f"the reference facts ({name})")
    return json.loads(file.read_text())


def test_every_model_agrees_with_the_reference_under_each_of_its_ids():
    rows = reference("models.json")["models"]
    assert {row["id"] for row in rows} == set(CATALOG.models)
    for row in rows:
        model, ids = CATALOG.models[row["id"]], row["ids"]
        advisors = {each.id for each in CATALOG.advisors_for(model)}
        assert advisors == set(row["as_executor"]["valid_advisors"] or ())
        advice = {"plaintext": "plain", "encrypted": "sealed"}.get(row["as_advisor"]["advice"])
        assert model.advice == advice
        assert model.needs_retention == bool(row["retention"]["requires_30_day_retention"])
        assert model.accepts_forcing != row["forced_tool_choice"]["rejected"]
        assert model.max_output == row["limits"]["max_output"]
        names = [*ids["dated_ids"], *(ids["bedrock_runtime"] or ()), ids["vertex"]]
        for name in filter(None, [*names, ids["bedrock_messages_endpoint"]]):
            assert CATALOG.find(name) is model


def test_every_row_of_the_retention_table_agrees_with_the_reference():
    by_title = {each.title: each for each in CATALOG.features.values()}
    for row in reference("retention.json")["features"]:
        feature = by_title[row["feature"]]
        assert (feature.zdr, feature.hipaa) == (row["zdr"], row["hipaa"])


def test_every_tool_type_and_field_of_the_sdk_has_a_row():
    kinds = set()
    for tool in typing.get_args(BetaToolUnionParam):
        literal = typing.get_type_hints(tool)["type"]
        while typing.get_origin(literal) is not typing.Literal:
            literal = typing.get_args(literal)[0]
        kinds.update(typing.get_args(literal))
    assert len(kinds) > 25
    assert kinds <= set(CATALOG.tool_types)
    fields = set(message_create_params.MessageCreateParamsBase.__annotations__)
    assert fields - set(CATALOG.fields) == {"user_profile_id", "workspace_id"}  # Sent as headers.


def test_every_fact_cites_a_dated_source():
    for table in (CATALOG.models, CATALOG.features, CATALOG.platforms):
        for entry in table.values():
            assert "202" in CATALOG.sources[entry.source].date


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("claude-haiku-4-5-20251001", "claude-haiku-4-5"),
        ("claude-haiku-4-5@20251001", "claude-haiku-4-5"),
        ("us-gov.anthropic.claude-haiku-4-5-20251001-v1:0", "claude-haiku-4-5"),
        ("eu.anthropic.claude-opus-4-6-v1", "claude-opus-4-6"),
        ("arn:aws:bedrock:us-east-1::foundation-model/anthropic.claude-fable-5", "claude-fable-5"),
        (
            "arn:aws:bedrock:us-east-1:1:inference-profile/us.anthropic.claude-fable-5-1",
            "claude-fable-5-1",
        ),
        ("publishers/anthropic/models/claude-fable-5@default", "claude-fable-5"),
        ("anthropic/claude-fable-5.2", "claude-fable-5-2"),
        (" Claude-Opus-5-6[1m]", "claude-opus-5-6"),
        ("arn:aws:bedrock:us-east-1:1:application-inference-profile/claude-opus-5", None),
        ("claude-opus-5-9", None),
        ("claude-sonnet-5-prod", None),
        ("", None),
    ],
)
def test_a_model_is_found_under_any_wrapping_but_never_by_likeness(name, model):
    assert CATALOG.find(name) is CATALOG.models.get(model)


def extended(tmp_path, *texts):
    files = [tmp_path / f"facts{index}.toml" for index in range(len(texts))]
    for file, text in zip(files, texts, strict=True):
        file.write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_catalog(files)


def test_an_operator_adds_a_model_and_overrides_one_key_of_another(tmp_path):
    catalog = extended(
        tmp_path,
        "[models.house]\nrank = 55\n[models.claude-opus-5]\nneeds_retention = true",
        '[models.house]\nrank = 25\n[models.claude-opus-5]\nids.vertex = "five"',
    )
    opus = catalog.models["claude-opus-5"]
    assert (opus.needs_retention, opus.rank, opus.source) == (True, 80, "facts1.toml")
    assert catalog.find("five") is catalog.find("anthropic.claude-opus-5") is opus
    assert catalog.models["claude-sonnet-4-6"].pairs_with(catalog.find("house"))
    assert catalog.models["claude-opus-4-6"].pairs_with(catalog.find("house")) is False
    assert not load_catalog().models["claude-opus-5"].needs_retention


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    assert (
        extended(tmp_path, b"\xef\xbb\xbf[models.house]\r\nrank = 55\r\n").find("house").rank == 55
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[models.house]\nrnak = 5", "models.house.rnak: No such key. Did you mean rank?"),
        ("[model.house]\nrank = 5", "Did you mean models?"),
        ('[features.files]\nzdr = "true"', "features.files.zdr"),
        ("[features.teleport]\nzdr = 'yes'", "features.teleport.title: Field required"),
        ("models = 3", "models: Expected `object`"),
        ("[models]\nhouse = 3", "models.house: Expected `object`"),
        ("[platforms.vertex]\nopaque_names = '('", "no regular expression"),
        ("[features.files]\nblocks = ['tool_reference']", "cannot mark a feature"),
        ("[models.house", "Correct the TOML"),
        ("[models.house]".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_file_is_named_with_the_key_and_the_cause(tmp_path, text, message):
    with pytest.raises(SetupError, match=r"facts1\.toml") as caught:
        extended(tmp_path, "", text, "")
    assert message in str(caught.value)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(SetupError, match=r"gone\.toml: No such file"):
        load_catalog([tmp_path / "gone.toml"])
