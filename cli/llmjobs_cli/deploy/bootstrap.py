"""The CDK's bootstrap in this account and region. One that exists belongs to someone, and is never changed."""

from llmjobs_cli.deployment import aws_session, find_stack
from llmjobs_cli.errors import CommandError

DEFAULT_QUALIFIER = "hnb659fds"
_TOOLKIT = "CDKToolkit"
_PARAMETERS = "/cdk-bootstrap"
# `cdk bootstrap` never finished, so there is nothing to lose by running it again.
_NEVER_MADE = ("ROLLBACK_COMPLETE", "REVIEW_IN_PROGRESS")


def existing_qualifier(wanted: str | None) -> str | None:
    """The qualifier to deploy with. None means that the region has no bootstrap at all."""
    if _has_version(wanted or DEFAULT_QUALIFIER):
        return wanted or DEFAULT_QUALIFIER
    toolkit = find_stack(_TOOLKIT)
    if toolkit and toolkit["StackStatus"] not in _NEVER_MADE:
        found = [
            each["ParameterValue"] for each in toolkit.get("Parameters", []) if each["ParameterKey"] == "Qualifier"
        ]
        if not found or not _has_version(found[0]):
            raise CommandError(
                f"Stack {_TOOLKIT} exists, but is no complete bootstrap of a current CDK. Ask its owner to upgrade it, "
                "or to add another and name that in stack.bootstrap_qualifier. Nothing was deployed."
            )
    else:
        found = _all_qualifiers()
    if wanted or len(found) > 1:
        raise CommandError(
            f"Set stack.bootstrap_qualifier to a bootstrap that this region has: {', '.join(found) or 'it has none'}. "
            "Nothing was deployed."
        )
    return found[0] if found else None


def _has_version(qualifier: str) -> bool:
    parameters = aws_session().client("ssm")
    try:
        parameters.get_parameter(Name=f"{_PARAMETERS}/{qualifier}/version")
    except parameters.exceptions.ParameterNotFound:
        return False
    return True


def _all_qualifiers() -> list[str]:
    """Bootstraps under another stack name show only in their parameters."""
    pages = (
        aws_session().client("ssm").get_paginator("get_parameters_by_path").paginate(Path=_PARAMETERS, Recursive=True)
    )
    names = (each["Name"] for page in pages for each in page["Parameters"])
    return sorted(name.split("/")[2] for name in names if name.endswith("/version"))
