import ssl
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from ipaddress import ip_address
from unittest import mock

import botocore.session
import pytest
from botocore.config import Config
from botocore.exceptions import SSLError
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

import llmjobs.handlers.invocation  # noqa: F401 - as every function does at its start
from llmjobs.aws.clients import new_client


class NoTables(BaseHTTPRequestHandler):
    """Speaks HTTP/1.0, so each request takes a new connection."""

    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"TableNames": []}')


def self_signed(file, address):
    key, name, now = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=aws"), datetime.now(UTC)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address(address))]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    file.write_bytes(certificate.public_bytes(pem) + private)
    return file


@pytest.fixture
def connect():
    server = HTTPServer(("127.0.0.1", 0), NoTables)

    def connect(*, shown, trusted):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(shown)
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url, once = f"https://127.0.0.1:{server.server_port}", Config(retries={"total_max_attempts": 1})
        return botocore.session.Session().create_client("dynamodb", endpoint_url=url, verify=str(trusted), config=once)

    with server:
        yield connect
        server.shutdown()


def test_a_second_connection_does_not_read_the_roots_again(connect, tmp_path):
    roots = self_signed(tmp_path / "roots.pem", "127.0.0.1")
    client = connect(shown=roots, trusted=roots)
    client.list_tables()
    roots.unlink()

    assert client.list_tables()["TableNames"] == []


@pytest.mark.parametrize(("address", "is_trusted"), [("127.0.0.1", False), ("127.0.0.2", True)])
def test_an_unknown_certificate_or_one_for_another_host_is_refused_each_time(connect, tmp_path, address, is_trusted):
    shown = self_signed(tmp_path / "shown.pem", address)
    client = connect(shown=shown, trusted=shown if is_trusted else self_signed(tmp_path / "other.pem", address))

    for _ in range(2):
        with pytest.raises(SSLError, match=r"CERTIFICATE_VERIFY_FAILED|doesn't match"):
            client.list_tables()


class Sent(BaseException):
    """It ends a call at the last moment before the network."""


def request_of(client, operation, parameters):
    def stop(request, **_):
        raise Sent(request)

    client.meta.events.register("before-send", stop)
    with pytest.raises(Sent) as sent:
        getattr(client, operation)(**parameters)
    return sent.value.args[0]


@pytest.mark.parametrize(("region", "token"), [("us-east-1", None), ("cn-north-1", "a/b+="), ("us-gov-west-1", "t")])
def test_a_request_has_the_address_body_and_signature_that_botocore_alone_would_give_it(monkeypatch, region, token):
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    session = botocore.session.Session()
    session.set_credentials("AKIDEXAMPLE", "a/secret", token)
    put = {"Put": {"TableName": "t", "Item": {"pk": {"S": 'naïve  "text"\n'}, "n": {"N": "1.5"}}}}
    calls = [
        ("dynamodb", "transact_write_items", {"TransactItems": [put], "ClientRequestToken": "once"}),
        (
            "sqs",
            "send_message_batch",
            {"QueueUrl": "q", "Entries": [{"Id": "0", "MessageBody": "é", "DelaySeconds": 3}]},
        ),
    ]
    for name, operation, parameters in calls:
        ours = request_of(new_client(session, name, region), operation, parameters)
        moment = datetime.strptime(ours.headers["X-Amz-Date"].decode(), "%Y%m%dT%H%M%S%z")
        with mock.patch("botocore.auth.get_current_datetime", return_value=moment):
            usual = request_of(session.create_client(name, region), operation, parameters)

        assert (ours.url, ours.body) == (usual.url, usual.body)
        for header in ("Authorization", "X-Amz-Target", "X-Amz-Security-Token"):
            assert ours.headers.get(header) == usual.headers.get(header)
