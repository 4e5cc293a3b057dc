from types import SimpleNamespace

from ministack.services import sqs

from llmjobs_cli.local.fair_queues import make_fair


def test_a_quiet_group_is_served_before_a_backlog_that_fills_the_workers():
    emulator = SimpleNamespace(_collect_msgs=sqs._collect_msgs)
    make_fair(emulator)
    groups = ["busy"] * 30 + ["busy/urgent", "other"]
    messages = [{"id": str(n), "body": "", "group_id": group, "visible_at": 0} for n, group in enumerate(groups)]
    queue = {"is_fifo": False, "messages": [each | {"receive_count": 0} for each in messages]}

    first, second = ([each["id"] for each in emulator._collect_msgs(queue, 3, 60)] for _ in range(2))

    assert (first, second) == (["0", "1", "2"], ["30", "31", "3"])
