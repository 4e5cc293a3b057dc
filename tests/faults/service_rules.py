"""What AWS would refuse although moto, or our clients with their validation off, may let it pass."""

import json
import re

from llmjobs import limits

_MOST = {"TransactItems": 100, "Entries": 10}
_RANGES = {
    "DelaySeconds": (0, 900),
    "VisibilityTimeout": (0, 12 * limits.HOUR),
    "WaitTimeSeconds": (0, 20),
    "MaxNumberOfMessages": (1, 10),
    "Limit": (1, 2**31),
}
_KEY_BYTES = {"pk": 2048, "sk": 1024, "position": 1024, "by_owner": 2048, "by_owner_state": 2048, "by_state": 2048}


def written_items(operation, body):
    """The whole rows that a DynamoDB request puts."""
    if operation == "BatchWriteItem":
        puts = [each.get("PutRequest", {}) for table in body["RequestItems"].values() for each in table]
    else:
        puts = [each.get("Put", {}) for each in body.get("TransactItems", ())] or [body]
    return [put["Item"] for put in puts if "Item" in put]


def refusals(operation, body):
    """For a DynamoDB or SQS request."""
    items = written_items(operation, body)
    for name, most in _MOST.items():
        if name in body and not 1 <= len(body[name]) <= most:
            yield f"{len(body[name])} {name}"
    for batch in body.get("RequestItems", {}).values():
        entries, most = (batch["Keys"], 100) if operation == "BatchGetItem" else (batch, 25)
        if not 1 <= len(entries) <= most or len({json.dumps(each) for each in entries}) < len(entries):
            yield f"a batch of {len(entries)}, or one with a key twice"
    updates = [each["Update"] for each in body.get("TransactItems", ()) if "Update" in each]
    keys = [*items, *(update["Key"] for update in updates)]
    if len({(key["pk"]["S"], key["sk"]["S"]) for key in keys}) < len(keys):
        yield "two writes to one row"
    if sum(map(_size, items)) > 4 * limits.MB or any(_size(item) > 400 * limits.KB for item in items):
        yield "a row or a transaction that is too large"
    for keyed in [*items, body.get("Key", {})]:
        for name in keyed.keys() & _KEY_BYTES:
            if not 0 < len(keyed[name]["S"].encode()) <= _KEY_BYTES[name]:
                yield f"an empty or overlong {name}"
    for part in [
        body,
        *updates,
        *body.get("Entries", ()),
        *(each.get("Put", {}) for each in body.get("TransactItems", ())),
    ]:
        yield from _faults_in_expressions(part)
        for name in part.keys() & _RANGES:
            if type(part[name]) is not int or not _RANGES[name][0] <= part[name] <= _RANGES[name][1]:
                yield f"{name} of {part[name]}"
        if not re.fullmatch(r"[!-~]{1,128}", part.get("MessageGroupId", "none")):
            yield "a bad MessageGroupId"


def _faults_in_expressions(part):
    text = " ".join(value for name, value in part.items() if name.endswith("Expression"))
    values = part.get("ExpressionAttributeValues", {})
    if set(re.findall(r"[#:]\w+", text)) != {*values, *part.get("ExpressionAttributeNames", ())}:
        yield "an unused or undefined placeholder"
    for bounds in re.findall(r"BETWEEN (:\w+) AND (:\w+)", text):
        low, high = (float(values[each]["N"]) if "N" in values[each] else values[each]["S"].encode() for each in bounds)
        if low > high:
            yield "BETWEEN with its bounds reversed"


def _size(item):
    return sum(len(name) + len(str(*value.values()).encode()) for name, value in item.items())
