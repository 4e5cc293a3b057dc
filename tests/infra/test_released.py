"""An update from the release. released_template.json is an outline of its default template, and is never rewritten."""

import json
from pathlib import Path

import pytest

from tests.infra.test_company_account import COMPANY
from tests.infra.test_template import only
from tests.support.template import DEFAULT_CONFIG, template

RELEASED = json.loads(Path(__file__).with_name("released_template.json").read_text())


def test_every_released_resource_and_output_keeps_its_id():
    now = {name: resource["Type"] for name, resource in template()["Resources"].items()}

    assert RELEASED["resources"].items() - now.items() == set()
    assert set(RELEASED["outputs"]) <= set(template()["Outputs"])


@pytest.mark.parametrize("config", [DEFAULT_CONFIG, COMPANY], ids=["default", "every option"])
def test_an_update_adds_one_index_at_most_and_changes_none(config):
    # CloudFormation refuses more than that in one update, and no emulator does.
    indexes = {
        index["IndexName"]: [key["AttributeName"] for key in index["KeySchema"]]
        for index in only("AWS::DynamoDB::Table", config)["GlobalSecondaryIndexes"]
    }

    assert {name: indexes.get(name) for name in RELEASED["indexes"]} == RELEASED["indexes"]
    assert len(indexes) <= len(RELEASED["indexes"]) + 1
    assert {"StorageTableB43FDCE7", "StorageBucket5CB7C8EA"} < set(template(config)["Resources"])
