"""The surroundings of stored work that is pinned in a file: providers at the same addresses, with the same batches."""

import socket

import httpx2

from tests.support.collector import Collector
from tests.support.economy import PRICES, priced_simulator
from tests.support.runs import BUCKETS
from tests.support.world import PROVIDER_KEY

MAIN, BACKUP, RECEIVER = (f"http://127.0.0.1:{port}" for port in (1, 2, 3))


def replaced(text, names):
    for old, new in names.items():
        text = text.replace(old, new)
    return text


def make_again(provider, requests):
    """Have the provider hold the files and batches that it held then. Returns their new ids, by their old ones."""
    ids = {}
    for each in requests:
        content, headers = replaced(each["body"], ids), {"content-type": each["content_type"]}
        reply = httpx2.post(provider.url + each["path"], content=content, headers=headers, trust_env=False)
        ids[each["id"]] = reply.raise_for_status().json()["id"]
    return ids


def deploy_at_fixed_addresses(world, monkeypatch):
    """An address is part of an answer's key and of a sealed key's context, so it cannot be swapped in a pinned file.

    Connections to the fixed addresses go to the world's servers instead. Returns the collector, to be closed.
    """
    collector = Collector(world.clock)
    servers = {MAIN: priced_simulator(world), BACKUP: world.backup, RECEIVER: world.receiver, collector.url: collector}
    servers |= {server.url: server for server in servers.values()}
    connect = socket.socket.connect

    def redirected(self, address):
        url = httpx2.URL(servers["http://{}:{}".format(*address)].url)
        connect(self, (url.host, url.port))

    monkeypatch.setattr(socket.socket, "connect", redirected)
    main = {"base_url": f"{MAIN}/v1", "api_key_env": "MAIN_KEY", "batch_api": True, "background": True} | PRICES
    world.hook, world.traces = f"{RECEIVER}/hook", {"otlp_endpoint": collector.url}
    world.configure(providers={"main": main}, routes={}, buckets=BUCKETS, workers={"refill": False})
    # The world's own version of this key is bound to another address.
    world.aws.client("secretsmanager").put_secret_value(SecretId=world.secret_name, SecretString=PROVIDER_KEY)
    return collector
