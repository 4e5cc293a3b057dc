"""Provider keys, read from Secrets Manager."""

from botocore.exceptions import BotoCoreError, ClientError

from llmjobs import limits
from llmjobs.aws.layout import secret_name
from llmjobs.cache import Cache
from llmjobs.outcome import CannotCall, Verdict
from llmjobs.service import Service


def _recent_keys(service: Service) -> Cache[str]:
    return Cache(service.clock, 5 * limits.MINUTE)


def provider_key(service: Service, provider: str, *, since: float = 0) -> str | None:
    """None for a provider that takes no key. One read before `since` is read again."""
    if not service.config.providers[provider].api_key_env:
        return None
    name = secret_name(service.stack, provider)

    def read() -> str:
        secrets = service.client("secretsmanager")
        try:
            key: str = secrets.get_secret_value(SecretId=name).get("SecretString", "").strip()
        except secrets.exceptions.ResourceNotFoundException:
            key = ""
        except (ClientError, BotoCoreError) as error:
            # As in an outage, the job goes to its next target or waits, since an operator may put this right.
            cause = error.response["Error"].get("Code") if isinstance(error, ClientError) else type(error).__name__
            message = f"The key of provider {provider} could not be read from Secrets Manager: {cause}."
            raise CannotCall(Verdict.BUSY, "provider_key_unreadable", message) from error
        if not key or not key.isascii() or not key.isprintable():
            advice = f"The secret {name} holds no usable key. Store one with `llmjobs secrets set {provider}`."
            raise CannotCall(Verdict.UNUSABLE, "provider_key_missing", advice)
        return key

    return service.shared(_recent_keys).get(provider, read, since=since)
