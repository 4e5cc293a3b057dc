"""Runs, a user's bucket, and a provider that answers with what it was asked."""

import csv
import io
import json

from tests.support.servers import chat, error
from tests.support.workflows import Workflows, prompt_of

BUCKETS = [{"prefix": "s3://data/", "tenants": ["acme", "globex"], "write": True}]
ASK = {"model": "m", "prompt": "Sort {{ row.text }}"}
OUT = {"s3": "s3://data/out/"}


def table(*texts):
    content = io.StringIO()
    csv.writer(content).writerows([("id", "text"), *enumerate(texts)])
    return content.getvalue().encode()


def echo(request):
    return error(400, "No.") if "bad" in prompt_of(request) else chat(f"Of {prompt_of(request)}")


def counts(total, completed=0, failed=0, skipped=0, reused=0):
    return {"total": total, "completed": completed, "failed": failed, "skipped": skipped, "reused": reused}


def standing(results):
    return [each["error"]["code"] if each["error"] else each["output_text"] for each in results]


class Runs:
    def __init__(self, world, client=None):
        self.world, self.client, self.s3 = world, client or world.api, world.aws.client("s3")
        self.s3.create_bucket(Bucket="data")

    def put(self, key, content):
        self.s3.put_object(Bucket="data", Key=key, Body=content)
        return {"s3": f"s3://data/{key}"}

    def upload(self, content, name="rows.csv"):
        return {"file_id": Workflows(self.world, self.client).upload(name, content)}

    def body(self, source, **fields):
        given = self.upload(source) if isinstance(source, bytes) else source
        return {"input": given} | ({} if "workflow" in fields else {"request": ASK}) | fields

    def post(self, source, **fields):
        return self.client.post("/v1/runs", json=self.body(source, **fields))

    def start(self, source, **fields):
        reply = self.post(source, **fields)
        assert reply.status_code == 202, reply.text
        return reply.json()

    def get(self, run):
        return self.client.get(f"/v1/runs/{run['id']}").raise_for_status().json()

    def ended(self, run):
        self.world.settle()
        return self.get(run)

    def finish(self, source, **fields):
        return self.ended(self.start(source, **fields))

    def act(self, run, action, **body):
        return self.client.post(f"/v1/runs/{run['id']}/{action}", json=body)

    def retry(self, run, **body):
        return self.ended(self.act(run, "retry", **body).raise_for_status().json())

    def results(self, run, limit=1000, **query):
        results, reply = [], {"has_more": True, "last_index": -1}
        while reply["has_more"]:
            page = query | {"limit": limit, "after": reply["last_index"]}
            reply = self.client.get(f"/v1/runs/{run['id']}/results", params=page).raise_for_status().json()
            results += reply["data"]
        return results

    def output(self, run):
        """By name, in order."""
        folder = run["output"]["s3"].removeprefix("s3://data/")
        keys = [each["Key"] for each in self.s3.list_objects_v2(Bucket="data", Prefix=folder).get("Contents", [])]
        return {key.removeprefix(folder): self.s3.get_object(Bucket="data", Key=key)["Body"].read() for key in keys}

    def written(self, run):
        """As someone who reads every part in the folder finds them."""
        parts = (content for name, content in self.output(run).items() if name.startswith("part-"))
        return [json.loads(line) for content in parts for line in content.splitlines()]
