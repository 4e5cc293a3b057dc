"""botocore's clients, set up to spend little CPU time. Their requests are the largest part of a worker's."""

import hashlib
import hmac
import json
import ssl
import threading
import time
from functools import lru_cache, reduce
from typing import Any
from urllib.parse import urlsplit

import botocore.auth
import botocore.httpsession
from botocore.config import Config
from botocore.serialize import JSONSerializer
from botocore.session import Session

_CONFIG = Config(
    connect_timeout=3,
    read_timeout=8,
    retries={"mode": "standard", "total_max_attempts": 4},
    max_pool_connections=256,
    parameter_validation=False,
    tcp_keepalive=True,
    # botocore builds its own anew, twice for each request, which is a tenth of a request's CPU time.
    user_agent="llmjobs",
)
# Without these, presigned URLs in us-east-1 leave the length and the conditions unsigned, and those of other regions
# name S3's global host, which may answer with a redirect.
_S3_CONFIG = _CONFIG.merge(
    Config(
        signature_version="s3v4",
        s3={"addressing_style": "virtual"},
        # Otherwise each part of a multipart upload carries a kind of checksum that the upload never declared.
        request_checksum_calculation="when_required",
    )
)
# Every job passes through these. Each request is a POST of JSON, and ours hold neither binary values nor times.
_BUSY_SERVICES = ("dynamodb", "sqs")
_BUSY_READS = ("GetItem", "BatchGetItem", "Query", "ReceiveMessage")
_SIGNER = "v4-post"


def new_client(session: Session, name: str, region: str | None) -> Any:
    client: Any = session.create_client(name, region, config=_S3_CONFIG if name == "s3" else _CONFIG)
    if name in _BUSY_SERVICES:
        # The client has its region's address already, and the rules would work one out again for each request.
        client._ruleset_resolver = None
        client._serializer = _PlainJson()
        client.meta.events.register("choose-signer", lambda **_: _SIGNER, _SIGNER)
        for operation in _BUSY_READS:
            client.meta.events.register(f"before-parse.{name}.{operation}", _take_reply_as_it_is, operation)
    return client


class _PlainJson(JSONSerializer):
    def _serialize(self, serialized: dict[str, Any], value: dict[str, Any], *_: object) -> None:
        """botocore's walk over every attribute would only copy it."""
        serialized.update(value)


def _take_reply_as_it_is(response_dict: dict[str, Any], customized_response_dict: dict[str, Any], **_: object) -> None:
    if response_dict["status_code"] == 200:
        customized_response_dict.update(json.loads(response_dict["body"] or b"{}"))
        response_dict["body"] = b"{}"


class _PostSigner(botocore.auth.SigV4Auth):
    """Signature Version 4 for a request with no query and no untidy header, in a quarter of the general one's time."""

    _region_name: str
    _service_name: str

    def add_auth(self, request: Any) -> None:
        credentials: Any = self.credentials
        if credentials is None:
            return super().add_auth(request)
        url, moment = urlsplit(request.url), time.strftime(botocore.auth.SIGV4_TIMESTAMP, time.gmtime())
        request.headers["Host"], request.headers["X-Amz-Date"] = url.netloc, moment
        if credentials.token:
            request.headers["X-Amz-Security-Token"] = credentials.token
        given = ((name.lower(), value) for name, value in request.headers.raw_items())
        headers = {name: value for name, value in sorted(given) if name not in botocore.auth.SIGNED_HEADERS_BLACKLIST}
        names, lines = ";".join(headers), "".join(f"{name}:{value}\n" for name, value in headers.items())
        canonical = f"POST\n{url.path}\n\n{lines}\n{names}\n{hashlib.sha256(request.data).hexdigest()}"
        scope = f"{moment[:8]}/{self._region_name}/{self._service_name}/aws4_request"
        signed = f"AWS4-HMAC-SHA256\n{moment}\n{scope}\n{hashlib.sha256(canonical.encode()).hexdigest()}"
        signature = _mac(_signing_key(credentials.secret_key, scope), signed).hex()
        proof = f"Credential={credentials.access_key}/{scope}, SignedHeaders={names}, Signature={signature}"
        request.headers["Authorization"] = f"AWS4-HMAC-SHA256 {proof}"
        return None


botocore.auth.AUTH_TYPE_MAPS[_SIGNER] = _PostSigner


def _mac(key: bytes, text: str) -> bytes:
    return hmac.new(key, text.encode(), hashlib.sha256).digest()


@lru_cache(maxsize=8)
def _signing_key(secret: str, scope: str) -> bytes:
    return reduce(_mac, scope.split("/"), f"AWS4{secret}".encode())


class _RootsReadOnce(ssl.SSLContext):
    def __init__(self, protocol: int) -> None:
        self._read: set[object] = set()
        self._reading = threading.Lock()

    def load_verify_locations(self, cafile: Any = None, capath: Any = None, cadata: Any = None) -> None:
        with self._reading:
            if (cafile, capath, cadata) not in self._read:
                super().load_verify_locations(cafile, capath, cadata)
                self._read.add((cafile, capath, cadata))


def read_roots_once() -> None:
    """For the clients made from now on. botocore has no setting for this.

    Left alone, each new connection parses every root certificate again, into a context that other threads are using
    for their handshakes. That is most of a connection's CPU time, and a worker opens dozens at once.
    """
    vars(botocore.httpsession)["SSLContext"] = _RootsReadOnce
