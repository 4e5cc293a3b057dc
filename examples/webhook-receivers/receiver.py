"""A webhook receiver for llmjobs.

pip install standardwebhooks
LLMJOBS_WEBHOOK_SECRET=$(llmjobs webhooks secret) python receiver.py
"""

import json
import os
import sqlite3
from http.server import BaseHTTPRequestHandler, HTTPServer

from standardwebhooks import Webhook, WebhookVerificationError

LARGEST_EVENT = 1024 * 1024

verifier = Webhook(os.environ["LLMJOBS_WEBHOOK_SECRET"])
database = sqlite3.connect("events.db")
database.execute("CREATE TABLE IF NOT EXISTS handled (id TEXT PRIMARY KEY)")


def handle(event):
    """Your work goes here. A large answer is not in the event: fetch the job by its id."""
    kind, data = event["type"], event["data"]
    # An endpoint also gets the events of batches, workflows and budgets, whose data has other fields.
    about = {"job": data["id"], "text": data.get("output_text")} if kind.startswith("job.") else {"data": data}
    print(json.dumps({"type": kind, **about}), flush=True)


class Receiver(BaseHTTPRequestHandler):
    timeout = 10

    def do_POST(self):
        self.send_response(self.receive())
        self.end_headers()

    def receive(self):
        length = self.headers.get("content-length", "")
        if not length.isdecimal() or int(length) > LARGEST_EVENT:
            return 413
        try:
            # The signature covers the bytes as they came, so verify before parsing.
            event = verifier.verify(self.rfile.read(int(length)), dict(self.headers))
        except (WebhookVerificationError, ValueError):
            return 400
        # An event can come twice. If `handle` raises, its id is rolled back and llmjobs sends it again.
        with database:
            if database.execute("INSERT OR IGNORE INTO handled VALUES (?)", [event["id"]]).rowcount:
                handle(event)
        return 204


server = HTTPServer(("127.0.0.1", int(os.environ.get("PORT", "9000"))), Receiver)
print(f"Listening on http://127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
