from contextlib import closing

from llmjobs.clock import Clock
from tests.support.collector import Collector
from tests.support.dev_server import DevServer, eventually
from tests.support.workflows import ask


def test_the_local_service_sends_traces_with_the_headers_of_the_shell(tmp_path):
    with closing(Collector(Clock())) as collector:
        config = f'[traces]\notlp_endpoint = "{collector.url}"\nheaders_env = "HEADERS"\n'
        with DevServer(tmp_path, "--simulate", "--workers", "1", config=config, HEADERS="dd-api-key=k3y") as dev:
            dev.client.workflows.submit(steps={"only": ask("One")})

            eventually(lambda: collector.named("workflow") and collector.named("job"))

    assert collector.paths(under="")["workflow > step only > job m > chat m"] == 1
    assert {request.headers["dd-api-key"] for request in collector.requests} == {"k3y"}
    assert not [file for file in tmp_path.rglob("*") if file.is_file() and b"key=k3y" in file.read_bytes()]
