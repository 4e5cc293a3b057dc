"""The whole service, as a construct for any CDK app."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from aws_cdk import CfnOutput, Fn, Stack, Tags
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_events as events
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_secretsmanager as secretsmanager
from constructs import Construct

from llmjobs import STACK_VARIABLE, limits
from llmjobs.aws import layout
from llmjobs.aws.layout import JOBS, LONG_JOBS, SOLO_JOBS, SPANS, WEBHOOKS
from llmjobs.config import Config
from llmjobs.held import WAITER_MEMORY_MB
from llmjobs.upkeep.scaler import SOLO_CONCURRENCY, TRACER_CONCURRENCY, WEBHOOK_CONCURRENCY
from llmjobs_infra import bedrock, grants, outputs, web_adapter
from llmjobs_infra.alarms import Alarms
from llmjobs_infra.bundle import CONFIG_FILE, build_bundle, checkout, platform_named
from llmjobs_infra.dashboard import Dashboard
from llmjobs_infra.function import Handler
from llmjobs_infra.gateway import Gateway
from llmjobs_infra.queues import Queues
from llmjobs_infra.regions import Regions
from llmjobs_infra.scaling import Scaling
from llmjobs_infra.settings import load_stack_config
from llmjobs_infra.storage import Storage
from llmjobs_infra.streaming import Streaming
from llmjobs_infra.surroundings import Network, from_settings

# The CDK leaves this name out of logical ids, so they are the same as if the stack held the parts itself.
WHOLE_STACK = "Default"


class LlmJobs(Construct):
    """One for each stack, whose name it takes. `settings` is a settings file, by default ./llmjobs.toml.

    The other arguments stand in for the `[stack]` settings of the same names, for things that the app itself defines.
    """

    def __init__(
        self,
        scope: Construct,
        name: str,
        *,
        settings: Config | Path | str | None = None,
        kms_key: kms.IKey | None = None,
        vpc: ec2.IVpc | None = None,
        subnets: Sequence[ec2.ISubnet] = (),
        security_groups: Sequence[ec2.ISecurityGroup] = (),
        event_bus: events.IEventBus | None = None,
        permissions_boundary: iam.IManagedPolicy | None = None,
        code: lambda_.Code | None = None,
    ) -> None:
        super().__init__(scope, name)
        stack = Stack.of(self)
        if outputs.CONFIG_METADATA in (stack.template_options.metadata or {}):
            raise ValueError("A stack can hold one LlmJobs, since its alarms and secrets are named after the stack.")
        if not isinstance(settings, Config):
            settings = load_stack_config(Path(settings) if settings else None, os.environ)
        self.config = config = settings
        # ASCII text, because CloudFormation hands a template back with other characters replaced.
        stack.add_metadata(outputs.CONFIG_METADATA, json.dumps(config.model_dump(mode="json", exclude_defaults=True)))
        for tag, value in config.stack.tags.items():
            Tags.of(self).add(tag, value)

        named = from_settings(self, config.stack)
        self.surroundings = replace(
            named,
            kms_key=kms_key.key_arn if kms_key else named.kms_key,
            network=self._network(vpc, subnets, security_groups) or named.network,
            event_bus=event_bus.event_bus_arn if event_bus else named.event_bus,
            permissions_boundary=(
                permissions_boundary.managed_policy_arn if permissions_boundary else named.permissions_boundary
            ),
        )
        key = kms_key or (kms.Key.from_key_arn(self, "Key", named.kms_key) if named.kms_key else None)
        self.storage = Storage(self, "Storage", config=config, key=key)
        self.queues = Queues(self, "Queues", specs=layout.queues_of(config), key=key)
        self.secrets = self._secrets()
        self._add_functions(code or self._bundle())
        self.gateway = Gateway(
            self, "Gateway", function=self.api.function, waiter=self.waiter.function, settings=config.stack
        )
        self._add_monitoring()
        self.batch_role = bedrock.add_batch_role(self)
        grants.grant_all(self)
        self._add_outputs("" if name == WHOLE_STACK else outputs.PREFIX)

    @property
    def url(self) -> str:
        """The gateway's own address, which is LLMJOBS_URL."""
        return self.gateway.api.api_endpoint

    @property
    def streaming_url(self) -> str | None:
        """The address for SDKs. It is empty in a region that has none."""
        return self.streaming.url_or_nothing if self.streaming else None

    def _network(
        self, vpc: ec2.IVpc | None, subnets: Sequence[ec2.ISubnet], groups: Sequence[ec2.ISecurityGroup]
    ) -> Network | None:
        if vpc is None:
            if subnets or groups:
                raise ValueError("subnets and security_groups need vpc.")
            return None
        chosen = vpc.select_subnets(subnets=subnets or None)
        if chosen.has_public:
            raise ValueError("A function in a public subnet cannot reach the internet. Choose private subnets.")
        groups = groups or [ec2.SecurityGroup(self, "SecurityGroup", vpc=vpc, description="llmjobs: outbound only")]
        return Network(chosen.subnet_ids, [group.security_group_id for group in groups])

    def _bundle(self) -> lambda_.Code:
        platform = platform_named(self.node.try_get_context("bundle_for") or "lambda", os.environ)
        # The CDK copies the file when the first function is made. The folder lasts as long as this construct.
        self._scratch = TemporaryDirectory()
        bundle = build_bundle(checkout(), self.config, platform, Path(self._scratch.name))
        return lambda_.Code.from_asset(str(bundle.path), asset_hash=bundle.digest)

    def _secrets(self) -> dict[str, secretsmanager.CfnSecret]:
        scope, stack = Construct(self, "ProviderKeys"), Stack.of(self).stack_name
        # The higher-level Secret would fill each with a random value, which would then be sent as the key.
        return {
            name: secretsmanager.CfnSecret(
                scope, name, name=layout.secret_name(stack, name), kms_key_id=self.surroundings.kms_key
            )
            for name in self.config.secrets
        }

    def _environment(self, regions: Regions) -> Mapping[str, str]:
        bus = self.surroundings.event_bus
        longest = Fn.condition_if(
            regions.commercial.logical_id, str(limits.LONG_CALL_SECONDS), str(limits.TIMEOUT_SECONDS)
        )
        return {
            STACK_VARIABLE: Stack.of(self).stack_name,
            layout.TABLE_VARIABLE: self.storage.table.table_name,
            layout.BUCKET_VARIABLE: self.storage.bucket.bucket_name,
            layout.CONFIG_VARIABLE: CONFIG_FILE,
            layout.LONGEST_CALL_VARIABLE: longest.to_string(),
            **{spec.variable: queue.queue_url for spec, queue in self.queues.by_spec.items()},
            **({layout.BUS_VARIABLE: bus} if bus else {}),
        }

    def _add_functions(self, code: lambda_.Code) -> None:
        config, queues, regions = self.config, self.queues.by_spec, Regions(self, "Regions")
        handler = partial(
            Handler,
            self,
            code=code,
            environment=self._environment(regions),
            log_retention_days=config.stack.log_retention_days,
            surroundings=self.surroundings,
        )
        self.api = handler("api", memory_mb=config.stack.api_memory_mb, timeout_seconds=layout.API_TIMEOUT)
        self.api.function.add_environment(layout.KMS_KEY_VARIABLE, self.storage.key.key_arn)
        self.waiter = handler("waiter", memory_mb=WAITER_MEMORY_MB, timeout_seconds=layout.API_TIMEOUT)
        self.worker = handler("worker", memory_mb=config.workers.memory_mb, timeout_seconds=layout.WORKER_TIMEOUT)
        self.long_worker = handler(
            "long_worker", memory_mb=config.workers.memory_mb, timeout_seconds=layout.WORKER_TIMEOUT
        )
        self.long_worker.lengthen(layout.LONG_WORKER_TIMEOUT, regions.commercial)
        self.webhook = handler("webhook", memory_mb=layout.WEBHOOK_MEMORY_MB, timeout_seconds=layout.WEBHOOK_TIMEOUT)
        self.sweeper = handler(
            "sweeper", memory_mb=config.stack.sweeper_memory_mb, timeout_seconds=layout.SWEEPER_TIMEOUT
        )
        self.scaler = handler("scaler", memory_mb=256, timeout_seconds=30)
        self.workers = [self.worker, self.long_worker]
        self.handlers = [self.api, self.waiter, *self.workers, self.webhook, self.sweeper, self.scaler]
        self.tracer: Handler | None = None
        if config.traces:
            self.tracer = handler("tracer", memory_mb=512, timeout_seconds=layout.TRACER_TIMEOUT)
            self.tracer.consume(queues[SPANS], SPANS, concurrency=TRACER_CONCURRENCY)
            self.handlers.append(self.tracer)
        self.streaming: Streaming | None = None
        if config.stack.streaming and not self.node.try_get_context(web_adapter.UNAVAILABLE):
            self._add_streaming(handler, regions)

        for feeds_itself in (*self.workers, self.webhook):
            feeds_itself.allow_loops(regions.detects_loops)
        self.mappings = {
            spec: consumer.consume(queues[spec], spec, concurrency=concurrency)
            for spec, consumer, concurrency in [
                (JOBS, self.worker, config.workers.resting_concurrency),
                (SOLO_JOBS, self.worker, SOLO_CONCURRENCY),
                (LONG_JOBS, self.long_worker, config.workers.resting_concurrency),
                (WEBHOOKS, self.webhook, min(WEBHOOK_CONCURRENCY, config.webhooks.peak_concurrency)),
            ]
        }
        self.sweeper.run_every_minute()
        self.scaling = Scaling(
            self,
            "Scaling",
            scaler=self.scaler,
            jobs=queues[JOBS],
            mappings=self.mappings,
        )

    def _add_streaming(self, handler: Callable[..., Handler], regions: Regions) -> None:
        """Its function serves the whole API, and so has the api's role."""
        streamer = handler(
            "streamer", memory_mb=WAITER_MEMORY_MB, timeout_seconds=layout.STREAMER_TIMEOUT, role=self.api.role
        )
        streamer.function.add_environment(layout.KMS_KEY_VARIABLE, self.storage.key.key_arn)
        self.handlers.append(streamer)
        self.streaming = Streaming(
            self, "Streaming", streamer=streamer, settings=self.config.stack, where=regions.where_streaming()
        )
        for each in (self.api, streamer):
            each.function.add_environment(layout.STREAMING_URL_VARIABLE, self.streaming.url_or_nothing)

    def _add_monitoring(self) -> None:
        api, queues = self.gateway.api, self.queues.by_spec
        self.alarms = Alarms(
            self,
            "Alarms",
            handlers=self.handlers,
            api=api,
            streaming_api=self.streaming.api if self.streaming else None,
            table_name=self.storage.table.table_name,
            webhooks=queues[WEBHOOKS],
            email=self.config.stack.alarm_email,
        )
        self.sweeper.function.add_environment(layout.ALARM_TOPIC_VARIABLE, self.alarms.topic.topic_arn)
        self.dashboard = Dashboard(
            self, "Overview", api=api, queues=queues, handlers=self.handlers, alarms=list(self.alarms.by_name.values())
        )

    def _add_outputs(self, prefix: str) -> None:
        values = {
            outputs.URL: self.url,
            outputs.TABLE: self.storage.table.table_name,
            outputs.BUCKET: self.storage.bucket.bucket_name,
            outputs.KMS_KEY: self.storage.key.key_arn,
            outputs.DASHBOARD: self.dashboard.name,
            outputs.ALARM_TOPIC: self.alarms.topic.topic_arn,
            outputs.ALARMS: ",".join(self.alarms.by_name),
            outputs.SCALING_ALARM: self.scaling.alarm_name,
            outputs.EVENT_BUS: self.surroundings.event_bus,
            outputs.BATCH_ROLE: self.batch_role.role_arn if self.batch_role else None,
            outputs.DOMAIN_TARGET: self.gateway.domain.regional_domain_name if self.gateway.domain else None,
            **{outputs.function(each.name): each.function.function_name for each in self.handlers},
            **{outputs.queue(spec): queue.queue_url for spec, queue in self.queues.by_spec.items()},
            **{outputs.mapping(spec): mapping.event_source_mapping_id for spec, mapping in self.mappings.items()},
        }
        scope = Construct(self, "Outputs")
        for name, value in values.items():
            if value:
                CfnOutput(scope, name, key=prefix + name, value=value)
        if self.streaming:
            name, where = outputs.STREAMING_URL, self.streaming.where
            CfnOutput(scope, name, key=prefix + name, value=self.streaming.url, condition=where)
