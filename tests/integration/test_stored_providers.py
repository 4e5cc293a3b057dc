"""Providers and routes that are put at run time."""

import pytest

from llmjobs.config import Config
from llmjobs.protocols.refusals import RemoteError
from llmjobs.providers.registry import Providers
from llmjobs_cli.deploy import stored_settings
from llmjobs_cli.errors import CommandError
from tests.support.servers import Reply
from tests.support.world import PROVIDER_KEY

KEY = "sk-stored-key-1234"


def put(world, name="new", server=None, **settings):
    return world.api.put(f"/v1/providers/{name}", json={"base_url": f"{(server or world.backup).url}/v1"} | settings)


def route(world, name, *providers, **target):
    return world.api.put(f"/v1/routes/{name}", json={"targets": [{"provider": each} | target for each in providers]})


def listed(world, things):
    return {each["id"]: each for each in world.api.get(f"/v1/{things}").json()["data"]}


def refusal(reply):
    return reply.status_code, reply.json()["error"]["code"]


def keys_seen(server):
    return [request.headers["authorization"].removeprefix("Bearer ") for request in server.requests]


def test_a_new_provider_and_route_serve_a_job_at_once_on_a_warm_worker(world):
    world.finish()
    shown = put(world, api_key=f" {KEY}\n").json()
    route(world, "fresh", "new", model="n-1")
    started = world.clock.now()

    job = world.finish(model="fresh")

    assert (job["status"], keys_seen(world.backup), world.backup.requests[0].json["model"]) == (
        "completed",
        [KEY],
        "n-1",
    )
    assert job["ended_at"] < started + 10
    assert (shown["source"], shown["key_hint"]) == ("stored", "1234")


def test_an_override_is_live_within_30_s_outlasts_a_deploy_and_gives_way_when_deleted(world):
    world.finish(model="smart")
    route(world, "smart", "backup", model="b")
    world.clock.advance(30)
    assert world.finish(model="smart")["attempts"][0]["provider"] == "backup"

    world.configure()
    assert listed(world, "routes")["smart"]["source"] == "override"
    assert world.api.delete("/v1/routes/smart").json()["deleted"]

    assert world.finish(model="smart")["attempts"][0]["provider"] == "main"
    assert refusal(world.api.delete("/v1/routes/smart")) == (409, "defined_in_file")


def test_jobs_on_warm_functions_read_no_stored_setting_and_decrypt_nothing(world):
    put(world, "main", world.provider, api_key=KEY)
    world.finish()
    world.aws.calls.clear()

    world.finish()

    assert not [call for call in world.aws.calls if call.service == "kms" or b"catalog" in (call.request.body or b"")]


def test_an_exact_name_goes_first_and_then_the_pattern_that_spells_most(world):
    for name, model in {"a*": "short", "acme/*": None, "acme%2F[x]*": "long", "acme/exact:1": "exact"}.items():
        assert route(world, name, "backup", model=model).status_code == 200
    providers = world.service().shared(Providers)

    names = ("ab", "acme/x", "acme/[x]1", "acme/exact:1", "Ab")

    assert [providers.targets("default", name)[0].key for name in names] == [
        *("backup/short", "backup/acme/x", "backup/long", "backup/exact", "main/Ab")
    ]
    assert not [each for each in world.api.get("/v1/models").json()["data"] if "*" in each["id"]]


def test_an_allowed_pattern_lets_in_the_names_that_go_to_it_and_is_not_listed_as_a_model(world):
    routes = {"b-*": [{"provider": "main"}], "b-big": [{"provider": "backup"}]}
    world.configure({"models": {"b-small": {}}}, routes=routes)
    acme = world.member("acme")
    world.api.post("/v1/tenants/acme", json={"allowed_models": ["b-*"]}).raise_for_status()

    def status(model):
        payload = {"model": model, "messages": [{"role": "user", "content": "Hello."}]}
        return acme.post("/v1/jobs", json={"payload": payload}).status_code

    assert [status(model) for model in ("b-new", "b-big", "m")] == [202, 403, 403]
    assert [each["id"] for each in acme.get("/v1/models").json()["data"]] == ["b-small"]


def test_a_second_provider_leaves_the_only_one_of_the_file_the_default(world):
    world.configure(default_provider=None, providers={"main": {"base_url": f"{world.provider.url}/v1"}}, routes={})
    put(world)

    assert world.finish()["attempts"][0]["provider"] == "main"


def test_a_change_that_would_break_a_route_is_refused_with_its_name(world):
    put(world)
    route(world, "fresh-*", "new")

    deleted, routed = world.api.delete("/v1/providers/new"), route(world, "other", "unknown")

    assert (refusal(deleted), refusal(routed)) == ((409, "provider_in_use"), (400, "provider_not_found"))
    assert ("fresh-*" in deleted.text, "other" in routed.text) == (True, True)


def test_a_route_cannot_slip_in_while_its_provider_is_deleted(world):
    put(world)

    def route_first(call, perform):
        if call.operation == "TransactWriteItems":
            world.aws.intercept = lambda call, perform: perform()
            del world.services["api"]
            route(world, "fresh", "new")
        return perform()

    world.aws.intercept = route_first

    assert refusal(world.api.delete("/v1/providers/new")) == (409, "provider_in_use")


@pytest.mark.parametrize(
    ("settings", "param"),
    [
        ({"base_url": "ftp://example.test"}, "base_url"),
        ({"max_in_flight": "3"}, "max_in_flight"),
        ({"colour": 1}, "colour"),
        ({"stand_in": True}, "stand_in"),
        ({"headers": {"Authorization": KEY}}, "headers"),
        ({"api_key": "sk-****1234"}, "api_key"),
        ({"api_key": f"{KEY} two"}, "api_key"),
        ({"api_key_env": "MAIN_KEY"}, "api_key_env"),
        ({"bedrock_region": "us-east-1"}, "bedrock_region"),
    ],
)
def test_settings_are_checked_as_in_the_file(world, settings, param):
    reply = put(world, **settings)

    assert (reply.status_code, reply.json()["error"]["param"], KEY in reply.text) == (400, param, False)
    assert "new" not in listed(world, "providers")


@pytest.mark.parametrize("api_key", [None, KEY], ids=["the file's secret", "a stored key"])
def test_a_key_stays_at_its_address_and_follows_no_other(world, api_key):
    put(world, "main", world.provider, api_key=api_key)
    assert put(world, "main", world.provider, max_in_flight=3).status_code == 200

    assert refusal(put(world, "main")) == (400, "key_required")
    assert refusal(put(world, "main", api_key_env="MAIN_KEY")) == (400, "not_in_file")
    world.finish()
    assert (keys_seen(world.provider), world.backup.requests) == ([api_key or PROVIDER_KEY], [])


def test_no_key_follows_a_redirect(world):
    put(world, "main", world.provider, api_key=KEY)
    world.provider.default = Reply(status=307, headers={"location": f"{world.backup.url}/v1/chat/completions"})

    assert world.finish(max_attempts=1)["status"] == "failed"
    assert (keys_seen(world.provider), world.backup.requests) == ([KEY], [])


def test_the_files_secret_does_not_go_to_the_address_that_a_deploy_has_left(world):
    put(world, "main", world.provider, max_in_flight=3)
    world.configure({"base_url": f"{world.backup.url}/v1"})

    job_id = world.submit()
    world.settle()

    assert (world.row(job_id).waiting_for, world.provider.requests) == ("provider_key_missing", [])
    assert "api_key_env" in listed(world, "providers")["main"]["problem"]
    put(world, "main", world.provider, api_key=KEY)
    world.settle()
    assert (world.get(job_id)["status"], keys_seen(world.provider)) == ("completed", [KEY])


def test_a_deploy_that_would_break_a_stored_route_is_refused_and_a_forced_one_shows(world):
    route(world, "fresh", "backup", "main")
    deployed = world.config
    world.configure(providers={"main": {"base_url": f"{world.provider.url}/v1"}}, routes={})

    with pytest.raises(CommandError, match="Route fresh names backup"):
        stored_settings.check(world.service().table, deployed, world.config, print)

    assert "backup" in listed(world, "routes")["fresh"]["problem"]
    assert world.finish(model="fresh")["attempts"][0]["provider"] == "main"


def test_a_deploy_says_which_of_its_changes_an_override_hides_and_which_kms_key_it_needs(world):
    put(world, "main", world.provider, api_key=KEY)
    deployed, said, table = world.config, [], world.service().table
    world.configure({"max_in_flight": 2})

    stored_settings.check(table, deployed, world.config, said.append)

    assert said == ["The file's change to provider main has no effect until `llmjobs providers delete main`."]
    stored_settings.check_kms_keys(table, [world.service().kms_key])
    with pytest.raises(CommandError, match=world.service().kms_key):
        stored_settings.check_kms_keys(table, Config().stack.other_kms_keys)


def test_a_stand_in_answers_for_a_stored_provider_too_and_gets_no_real_key(world):
    put(world, base_url="https://real.test/v1", api_key=KEY)
    route(world, "m", "new")
    world.configure({"stand_in": True, "api_key_env": None})

    assert (world.finish()["status"], keys_seen(world.provider)) == ("completed", ["none"])
    assert listed(world, "providers")["new"]["settings"] == {"base_url": "https://real.test/v1"}


class TestTheAddressGuard:
    """Names come from the world's own resolver, and whatever is refused would lead to one of its own servers."""

    def test_an_address_that_is_not_public_is_refused_at_the_put(self, world):
        world.configure(webhooks={})
        world.hosts["inner.test"] = ["127.0.0.1"]

        for url in (world.backup.url, "https://inner.test", "http://unknown.test"):
            assert refusal(put(world, base_url=url)) == (400, "base_url_refused")
        assert put(world, "main", world.provider).status_code == 200

    def test_each_connection_goes_to_the_address_that_was_checked(self, world):
        host = f"models.test:{world.backup.url.rpartition(':')[2]}"
        world.hosts["models.test"] = ["127.0.0.1"]
        put(world, "main", base_url=f"http://{host}/v1", api_key=KEY)
        assert world.finish()["status"] == "completed"

        world.configure(webhooks={})
        job_id = world.submit()
        world.drain()

        assert [request.headers["host"] for request in world.backup.requests] == [host]
        assert world.get(job_id)["attempts"][0]["outcome"] == "busy"

    @pytest.mark.parametrize("name", ["new", "main"], ids=["stored", "of the file"])
    def test_a_link_to_results_is_checked_too_and_gets_no_key(self, world, name):
        put(world, api_key=KEY)
        server = world.backup if name == "new" else world.provider
        connection = world.service().shared(Providers).resolve(None, name).connection
        link = Reply(status=302, headers={"location": world.hook.replace("127.0.0.1", "localhost")})
        server.play(link, link)
        assert list(connection.download("/files/f/content", 0)) == [b"ok"]

        def close_the_range(request):
            world.config.webhooks.allow_networks.clear()
            return link

        server.script[:] = [close_the_range]
        with pytest.raises(RemoteError):
            list(connection.download("/files/f/content", 0))

        assert ["authorization" in request.headers for request in world.receiver.requests] == [False]


def test_a_new_name_that_differs_only_in_case_is_refused(world):
    route(world, "fast", "main")

    assert refusal(put(world, "Main")) == (409, "provider_exists")
    assert refusal(route(world, "Fast", "main")) == (409, "route_exists")
