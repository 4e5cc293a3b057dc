"""Chromium, and a loopback proxy that puts a world's API in front of it under a path prefix."""

import contextlib
import os
import shutil
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from playwright.sync_api import expect

from llmjobs.config import Target
from llmjobs.jobs.state import transitions
from llmjobs.jobs.state.store import apply

PREFIX = "/teams/llm"
_BROWSERS = ("chromium", "chromium-browser", "google-chrome")
# The browser would otherwise call its maker's servers.
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
_PATIENCE_MS = 60_000


def find_chromium():
    return next(filter(None, map(shutil.which, _BROWSERS)), None)


def launch(playwright):
    expect.set_options(timeout=_PATIENCE_MS)
    return playwright.chromium.launch(executable_path=find_chromium(), args=_QUIET)


def running_job(world):
    job = world.row(world.submit(stream=True))
    target = Target(provider="main", model="m")
    claim = partial(transitions.claim, seq=job.seq, owner="worker", target=target, start_at=world.clock.now())
    return apply(world.service(), job, claim)


class Console:
    """One tab. `complaints` holds script errors, policy violations and anything else that the browser logs."""

    def __init__(self, browser, world, prefix=PREFIX, **options):
        self.world, self.complaints = world, []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Proxy)
        self._server.world, self._server.prefix = world, prefix
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        self.url = f"http://127.0.0.1:{self._server.server_port}{prefix}/console"
        self.page = browser.new_page(**{"timezone_id": "UTC"} | options)
        self.page.set_default_timeout(_PATIENCE_MS)
        self.page.on("pageerror", lambda error: self.complaints.append(str(error)))
        self.page.on("console", lambda message: self.complaints.append(message.text))
        self.main, self.dialog = self.page.get_by_role("main"), self.page.get_by_role("dialog")
        self.rows = self.main.locator("tbody tr")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.page.close()
        self._server.shutdown()
        self._server.server_close()

    def sign_in(self, key=None, at=""):
        self.page.clock.set_fixed_time(self.world.clock.now())
        self.page.goto(self.url + at)
        self.page.get_by_label("API key").fill(key or self.world.admin_key)
        self.page.keyboard.press("Enter")
        self.drawn()

    def visit(self, place):
        self.page.goto(f"{self.url}#/{place}")
        self.page.reload()
        self.drawn()

    def drawn(self):
        expect(self.page.locator("main[aria-busy=false]")).to_be_visible()

    def press(self, name, within=None):
        (within or self.page).get_by_role("button", name=name, exact=True).click()

    def follow(self, name):
        self.page.get_by_role("link", name=name).click()

    def card(self, title):
        return self.main.get_by_role("region", name=title, exact=True)

    def refresh(self):
        self.press("Refresh")
        self.drawn()

    def download(self, button):
        """The name and content of the file that a button saves."""

        def from_the_bucket(route):
            reply = self.world.client().get(route.request.url)
            route.fulfill(status=reply.status_code, headers=dict(reply.headers), body=reply.content)

        self.page.route(f"{os.environ['AWS_ENDPOINT_URL_S3']}/**", from_the_bucket)
        with self.page.expect_download() as started:
            self.press(button)
        return started.value.suggested_filename, started.value.path().read_bytes()

    def forgive(self, status):
        """The browser logs each reply that is an error, even one that the test wanted. Text is a network error."""
        words = status if isinstance(status, str) else f"status of {status}"
        self.complaints[:] = [each for each in self.complaints if words not in each]

    def told(self, text):
        expect(self.page.locator(".toast").filter(has_text=text).last).to_be_visible()


class _Proxy(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        body, prefix = self.rfile.read(int(self.headers.get("content-length", 0))), self.server.prefix
        if not self.path.startswith(f"{prefix}/"):
            self.send_error(404)
            return
        path, headers = self.path.removeprefix(prefix), dict(self.headers)
        reply = self.server.world.client().request(self.command, path, headers=headers, content=body)
        # The tab may have moved on.
        with contextlib.suppress(OSError):
            self.send_response(reply.status_code)
            for name, value in (dict(reply.headers) | {"content-length": len(reply.content)}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(reply.content)

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

    def log_message(self, *_):
        pass
