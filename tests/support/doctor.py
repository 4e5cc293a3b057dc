"""A stack for the doctor to examine: the world's storage and workers, with an account and event sources to break."""

import math
from types import SimpleNamespace

import httpx2
from botocore.exceptions import ClientError

from llmjobs.aws import layout
from llmjobs.clock import Clock
from llmjobs.handlers import worker
from llmjobs.service import Service
from llmjobs_cli import Client
from llmjobs_cli.doctor.examination import examine
from llmjobs_cli.doctor.findings import finding_of
from llmjobs_cli.doctor.subject import Subject
from llmjobs_infra import outputs
from tests.support.world import API_URL, LIVE_QUEUES


def refusal(code="AccessDeniedException", status=403):
    reply = {"Error": {"Code": code, "Message": "No."}, "ResponseMetadata": {"HTTPStatusCode": status}}
    return ClientError(reply, "Operation")


class Account:
    """Stands in for the stack, and for its clients."""

    name = "llmjobs-test"

    def __init__(self, world):
        self._world = world
        self.outputs = {
            outputs.URL: API_URL,
            outputs.ALARMS: "errors,dead-letters",
            outputs.TABLE: "table",
            outputs.ALARM_TOPIC: "arn:topic",
            outputs.function("worker"): "worker",
            **{outputs.mapping(queue): queue.name for queue in LIVE_QUEUES},
        }
        self.quota = 1000
        self.denied = set()
        self.protected, self.expiry, self.buses = True, "ENABLED", set()
        self.mappings = {q.name: {"State": "Enabled", "ScalingConfig": {"MaximumConcurrency": 2}} for q in LIVE_QUEUES}
        self.alarms = [
            {"AlarmName": name, "StateValue": "OK", "ActionsEnabled": True, "AlarmDescription": f"See #{name}"}
            for name in ("errors", "dead-letters")
        ]
        self.subscriptions = [{"SubscriptionArn": "arn:topic:1", "Protocol": "email"}]
        self.change_seconds, self.changed_at, self.caps = 0, -math.inf, [2]

    @property
    def service(self):
        return self._world.service("doctor")

    @property
    def is_updating(self):
        return self._world.clock.now() < self.changed_at + self.change_seconds

    @property
    def solo_cap(self):
        return self.caps[-2 if self.is_updating else -1]

    def client(self, name):
        if name in self.denied:
            raise refusal()
        return self

    def invoke(self, function):
        return self._world.invoke(function, {})

    def get_account_settings(self):
        return {"AccountLimit": {"UnreservedConcurrentExecutions": self.quota}}

    def get_event_source_mapping(self, UUID):
        return self.mappings[UUID]

    def update_event_source_mapping(self, UUID, ScalingConfig):
        assert layout.SOLO_JOBS.name == UUID
        if "update" in self.denied:
            raise refusal()
        if self.is_updating:
            raise refusal("ResourceInUseException", 400)
        self.caps.append(ScalingConfig["MaximumConcurrency"])
        self.changed_at = self._world.clock.now()

    def describe_table(self, TableName):
        indexes = [{"IndexName": each.name} for each in layout.INDEXES]
        return {"Table": {"DeletionProtectionEnabled": self.protected, "GlobalSecondaryIndexes": indexes}}

    def describe_time_to_live(self, TableName):
        return {"TimeToLiveDescription": {"TimeToLiveStatus": self.expiry}}

    def describe_continuous_backups(self, TableName):
        recovery = {"PointInTimeRecoveryStatus": "ENABLED"}
        return {"ContinuousBackupsDescription": {"PointInTimeRecoveryDescription": recovery}}

    def describe_event_bus(self, Name):
        if Name not in self.buses:
            raise refusal("ResourceNotFoundException", 400)

    def describe_alarms(self, AlarmNames, MaxRecords):
        return {"MetricAlarms": [each for each in self.alarms if each["AlarmName"] in AlarmNames]}

    def get_paginator(self, name):
        return SimpleNamespace(paginate=lambda TopicArn: [{"Subscriptions": self.subscriptions}])


class _Sleeping(BaseException):
    """A worker has begun to sleep. Its event is run again at each step, and takes up a slot until it returns."""


class _NeverSleeps(Clock):
    def __init__(self, clock):
        self.now, self.wait = clock.now, clock.wait

    def sleep_until(self, moment):
        if moment > self.now():
            raise _Sleeping


class Clinic(Clock):
    """The doctor's clock too: while the doctor waits, the event sources run."""

    def __init__(self, world):
        self.world, self.account, self.notes = world, Account(world), []
        self.now, self.transport = world.clock.now, world.transport
        # How the event sources behave.
        self.stopped, self.each_step = set(), lambda: None
        self.reports_failures, self.hoards, self.most_invocations = True, False, math.inf
        self._running, self._hoard = [], []
        self._worker = Service(
            world.aws.environment, world.config, clock=_NeverSleeps(world.clock), session=world.aws.session
        )

    def subject(self, *, stack=True, key=None):
        def connect(url, given):
            http = httpx2.Client(transport=self.transport)
            return Client(url or API_URL, given or key or self.world.admin_key, http=http, retries=0)

        return Subject(self.account if stack else None, self, self.notes.append, connect)

    def examine(self, *models, **access):
        with self.subject(**access) as subject:
            return {each.check: each for each in examine(subject, models, deep=False)}

    def check(self, check, *arguments, **access):
        with self.subject(**access) as subject:
            finding_of("stack", subject.find_stack)
            subject.reach_api()
            return finding_of("check", lambda: check(subject, *arguments))

    def sleep_until(self, moment):
        self.world.clock.sleep_until(moment)
        self.each_step()
        if layout.JOBS not in self.stopped:
            self.world.deliver(layout.JOBS)
        if layout.SOLO_JOBS not in self.stopped:
            self._run_solo()

    def _run_solo(self):
        self._running = [records for records in self._running if self._is_still_running(records)]
        while len(self._running) < self.account.solo_cap and self.most_invocations > 0:
            if not (records := self._hoard.pop(0) if self._hoard else self.world.receive(layout.SOLO_JOBS)):
                return
            self.most_invocations -= 1
            if self._is_still_running(records):
                self._running.append(records)
        if self.hoards:
            self._hoard += [[record] for record in self.world.receive(layout.SOLO_JOBS, 10)]

    def _is_still_running(self, records):
        try:
            reply = worker.work(self._worker, {"Records": records}, self.now() + layout.WORKER_TIMEOUT)
        except _Sleeping:
            return True
        if not (reply["batchItemFailures"] and self.reports_failures):
            messages = self.world.aws.messages(layout.SOLO_JOBS)
            messages[:] = [each for each in messages if each.id != records[0]["messageId"]]
        return False

    def rows(self, kind):
        return [item for item in self.world.aws.items() if item.get("kind") == {"S": kind}]
