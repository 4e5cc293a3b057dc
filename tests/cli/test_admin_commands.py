"""Slips that the commands for keys and tenants catch."""

import io

from tests.support.terminal import Terminal


class Keyboard(io.StringIO):
    def isatty(self):
        return True


def test_revoking_the_last_admin_key_is_asked_about_first(world, monkeypatch):
    llmjobs, own = Terminal(world, monkeypatch), world.api.get("/v1/me").json()["id"]
    world.api.post("/v1/keys", json={"role": "member"})
    monkeypatch.setattr("llmjobs_cli.commands.keys.sys", type("sys", (), {"stdin": Keyboard()}))

    assert "This is the last admin key" in llmjobs("keys", "revoke", own, status=2)
    world.api.post("/v1/keys", json={"role": "admin"}).raise_for_status()
    assert "last admin key" not in llmjobs("keys", "revoke", own)


def test_models_with_a_space_between_them_are_refused(world, monkeypatch):
    shown = Terminal(world, monkeypatch)("tenants", "set", "default", "allowed_models=a b", status=2)

    assert '"a b" looks like several names' in shown
