from tests.support.servers import error
from tests.support.terminal import Terminal


def test_a_bulk_retry_says_what_it_skipped_and_exits_with_2(world, monkeypatch):
    world.provider.default = error(400)
    ours, theirs = (world.finish(client=client)["id"] for client in (world.api, world.member("acme")))
    world.api.post("/v1/tenants/acme", json={"monthly_budget_usd": 0})

    shown = Terminal(world, monkeypatch)("bulk", "retry", "--all", status=2)

    assert (ours in shown, theirs in shown) == (True, False)
    assert "1 retried.\n1 skipped: Tenant acme has spent its monthly_budget_usd of 0." in shown
