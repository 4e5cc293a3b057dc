"""Whether the account may use the models that the settings name at Bedrock, and whether Bedrock can run batches."""

import re
from urllib.parse import quote

from llmjobs.aws.layout import BEDROCK_FOLDER
from llmjobs.jsontext import dig, objects
from llmjobs.protocols.batch_format import HttpCall
from llmjobs.protocols.refusals import RemoteError
from llmjobs.providers.registry import Providers
from llmjobs.service import Service
from llmjobs_cli.doctor.findings import NotChecked, Prevented, Problem

# An inference profile is its model's id after a geography, as in us.amazon.nova-2-lite-v1:0.
_GEOGRAPHY = re.compile(r"^(global|us-gov|apac|[a-z]{2})\.(?=[^.]+\.)")
_LACKING = {
    "regionAvailability": "is not offered in this region",
    "entitlementAvailability": "is not available to this account",
    "authorizationStatus": "is not authorized for this account",
}


def check_models(service: Service, name: str) -> str:
    config = service.shared(Providers).catalog().config
    routed = (each.model for route in config.routes.values() for each in route if each.provider == name)
    named = {*config.providers[name].models, *filter(None, routed)}
    if not (models := sorted(model for model in named if not model.startswith("arn:"))):
        raise NotChecked("The settings name none of its models. Try one with --model.")
    faults = [f"{model} {fault}." for model in models if (fault := _fault_of(service, name, model))]
    if faults:
        raise Problem(" ".join(faults), "Check the model's id, and its page in the model catalog of Bedrock's console.")
    return f"The account may use {', '.join(models)}."


def _fault_of(service: Service, name: str, model: str) -> str | None:
    call = HttpCall("GET", f"/foundation-model-availability/{quote(_GEOGRAPHY.sub('', model), safe='')}")
    try:
        told = service.shared(Providers).resolve(None, name).bedrock_control.json(call)
    except RemoteError as error:
        if (status := error.outcome.status_code) in (400, 404):
            return "is not a model that Bedrock knows"
        raise Prevented(
            f"Bedrock did not tell this computer ({f'HTTP {status}' if status else 'no answer'})."
        ) from None
    # A missing subscription is no fault, since the first call makes it.
    if dig(told, "agreementAvailability", "status") == "ERROR":
        return "has a Marketplace subscription that failed"
    return next(
        (words for field, words in _LACKING.items() if dig(told, field) not in ("AVAILABLE", "AUTHORIZED")), None
    )


def check_batch_role(service: Service, name: str) -> str:
    region, bucket = service.shared(Providers).resolve(None, name).settings.bedrock_region, service.bucket
    if region != (home := bucket.client.meta.region_name):
        fix = f'Set bedrock_region = "{home}", or batch_api = false, in [providers.{name}].'
        raise Problem(f"Bedrock in {region} cannot use the bucket, which is in {home}.", fix)
    if not (role := service.batch_role):
        raise Problem("The stack has no batch role.", "Deploy again.")
    iam = service.client("iam")
    trust = iam.get_role(RoleName=role.rpartition("/")[2])["Role"]["AssumeRolePolicyDocument"]
    allowed = (each for each in objects(trust.get("Statement")) if each.get("Effect") == "Allow")
    if not any("bedrock.amazonaws.com" in (dig(each, "Principal", "Service") or ()) for each in allowed):
        raise Problem("Bedrock may not assume the batch role.", f"Undo the change to the trust policy of {role}.")
    tried = iam.simulate_principal_policy(
        PolicySourceArn=role,
        ActionNames=["s3:GetObject", "s3:PutObject"],
        ResourceArns=[f"arn:{role.split(':')[1]}:s3:::{bucket.name}/{BEDROCK_FOLDER}lines.jsonl"],
    )
    if denied := [each["EvalActionName"] for each in tried["EvaluationResults"] if each["EvalDecision"] != "allowed"]:
        fix = "Allow it in the permissions boundary, or in the organization's policies."
        raise Problem(f"The batch role is denied {' and '.join(denied)} in the bucket.", fix)
    return "Bedrock may assume it, and it may read and write its folder of the bucket."
