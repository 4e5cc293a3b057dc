from contextlib import suppress

from llmjobs_cli import Client
from tests.support.batches import line
from tests.support.dev_server import DevServer, eventually
from tests.support.erasure import LARGE


def files_with(dev, mark):
    def holds(file):
        with suppress(FileNotFoundError):
            return file.is_file() and mark.encode() in file.read_bytes()

    return [file for file in dev.data.path.rglob("*") if holds(file)]


def fill(dev, tenant, mark):
    (path := dev.folder / f"{mark}.jsonl").write_bytes(line(mark))
    with Client(dev.url, dev.client.keys.create(tenant=tenant, name=mark).key) as client:
        batch = client.batches.create(client.files.upload(path, purpose="batch").id, metadata={"note": mark})
        jobs = [client.jobs.submit(model="m", prompt=text, metadata={"note": mark}) for text in (mark, mark + LARGE)]
        assert {client.jobs.wait(job.id, timeout=60).status for job in jobs} == {"completed"}
        return client.batches.wait(batch.id, timeout=60), jobs


def test_an_erased_tenants_text_leaves_the_data_folder_and_anothers_stays(tmp_path):
    with DevServer(tmp_path, "--simulate", "--workers", "1") as dev:
        batch, jobs = fill(dev, "kept", "mark-kept")
        fill(dev, "gone", "mark-gone")
        assert len(files_with(dev, "mark-gone")) > 3

        deleted = dev.run("tenants", "delete", "gone", stdin="gone\n")

        assert deleted.returncode == 0, deleted.stderr
        eventually(lambda: not files_with(dev, "mark-gone"))
        assert all("mark-kept" in str(dev.client.jobs.request(job.id)) for job in jobs)
        assert b"mark-kept" in dev.client.files.content(batch.output_file_id)
