"""SQS's fair queues, roughly: a group that has over a tenth of the messages in flight is served after the others.

ministack delivers in the order of sending, so one backlog would hold up other tenants' jobs, and urgent ones. This
reaches into ministack, whose version is pinned.
"""

import time
from collections import Counter
from typing import Any

_NOISY_SHARE = 0.1


def make_fair(sqs: Any) -> None:
    collect = sqs._collect_msgs

    def quiet_groups_first(queue: dict[str, Any], most: int, hide_seconds: int) -> Any:
        now, messages = time.time(), queue["messages"]
        in_flight = Counter(
            each.get("group_id") for each in messages if each.get("receive_count") and each["visible_at"] > now
        )
        noisy = {group for group, count in in_flight.items() if count > _NOISY_SHARE * in_flight.total()}
        ordered = sorted(messages, key=lambda each: each.get("group_id") in noisy)
        return collect(queue | {"messages": ordered}, most, hide_seconds)

    sqs._collect_msgs = quiet_groups_first
