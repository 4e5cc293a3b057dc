"""Spares moto work that changes none of its replies, and that would take most of the tests' time."""

import copy
from functools import cache, cached_property
from unittest import mock

from moto.core import responses
from moto.core.base_backend import BaseBackend
from moto.core.serialize import BaseJSONSerializer
from moto.dynamodb.models import DynamoType, Table

from llmjobs.aws import layout

# It would list its handler's methods, and its URLs, anew for each request.
responses.method_names_from_class = cache(responses.method_names_from_class)
BaseBackend.urls = cached_property(BaseBackend.urls.fget)
BaseBackend.urls.__set_name__(BaseBackend, "urls")

_serialize_structure = BaseJSONSerializer._serialize_type_structure


def _serialize_attributes_as_they_are(self, serialized, value, shape, key):
    """It would look in each attribute for all ten of DynamoDB's types, under several spellings."""
    if shape.name == "AttributeValue" and type(value) is dict and isinstance(value.get("S", value.get("N")), str):
        self._default_serialize(serialized, value, shape, key)
    else:
        _serialize_structure(self, serialized, value, shape, key)


BaseJSONSerializer._serialize_type_structure = _serialize_attributes_as_they_are


def backing_up_only(actions):
    """To roll a transaction back, it would copy the whole table first."""
    rows = (part.get("Item") or part["Key"] for action in actions for part in action.values())
    partitions = {DynamoType(row[layout.PARTITION_KEY]) for row in rows}

    def backup(table, memo):
        saved = copy.copy(table)
        saved.items = table.items.copy()
        saved.items.update({each: copy.deepcopy(table.items[each]) for each in partitions if each in table.items})
        return saved

    return mock.patch.object(Table, "__deepcopy__", backup, create=True)
