"""`llmjobs demo`"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from shutil import rmtree
from tempfile import mkdtemp
from threading import Event
from typing import Annotated

from typer import Exit, Option

from llmjobs_cli.commands.dev import ConfigFile, LocalModel, Simulate, read_config, stop_like_ctrl_c
from llmjobs_cli.errors import CommandError, ExitCode
from llmjobs_cli.terminal import note, say

DEFAULT_MODEL = "gpt-4o-mini"
_HOW_TO_KEEP = 'To keep the spreadsheet, pass --out terms.xlsx (to make, as ARGS="--out terms.xlsx").'


def demo(
    config_file: ConfigFile = None,
    model: Annotated[str | None, Option(help=f"By default the first route, else {DEFAULT_MODEL}.")] = None,
    simulate: Simulate = False,
    local_model: LocalModel = False,
    out: Annotated[Path | None, Option(help="Keep the spreadsheet, as this .csv or .xlsx file.")] = None,
) -> None:
    """Start the service, and try jobs, a spreadsheet, a table on two nights and a workflow."""
    config = read_config(config_file, simulate=simulate, local_model=local_model)

    from llmjobs_cli.client import Client
    from llmjobs_cli.demo.economy import show_saving, submit_economy
    from llmjobs_cli.demo.nightly import run_twice
    from llmjobs_cli.demo.review import review
    from llmjobs_cli.demo.spreadsheet import to_spreadsheet
    from llmjobs_cli.demo.tour import tour
    from llmjobs_cli.local.data_dir import DataDir
    from llmjobs_cli.local.host import LOCAL_MODEL, LocalService, Plan
    from llmjobs_cli.run.sheets import check_writable

    if out:
        check_writable(out, [])
    simulate = simulate or not (local_model or config.providers)
    named = model or next(iter(config.routes), None)
    model = named or ("simulated" if simulate else "local" if local_model else DEFAULT_MODEL)
    if simulate:
        say("Provider: the simulator, so no model is called.")
        say("For real answers set OPENAI_API_KEY, or pass --local-model (to make, as ARGS=--local-model).")
    elif local_model:
        say(f"Provider: {LOCAL_MODEL}, a very small model running on this computer.")
    elif targets := config.targets(model):
        name = targets[0].provider
        say(f"Provider: {name} ({config.providers[name].base_url}), model {targets[0].model}. These calls are real.")
    else:
        raise CommandError(f"--model: {model} is not a route, and there is no default_provider.")

    stop_like_ctrl_c()
    with _scratch_folder() as folder:
        simulator: dict[str, object] | None = {"latency": "0.5-2"} if simulate else None
        # Nobody else's jobs will join its batch.
        config = config.model_copy(update={"batches": config.batches.model_copy(update={"gather_seconds": 2})})
        plan = Plan(config, DataDir(Path(folder)), workers=1, simulator=simulator, local_model=local_model)
        with LocalService(plan, say) as service, Client(service.url, service.api_key) as client:
            say(f"The service is running at {service.url}, on an AWS emulator.")
            # A real provider's batch can take hours.
            economy_jobs = submit_economy(client, named) if simulate else []
            all_done = tour(client, model, 1800 if local_model else 180, service.replace_the_dead)
            if all_done:
                sheet, minutes = out or Path(folder, "terms.xlsx"), 30 if local_model else 3
                with _repeating(service.replace_the_dead):
                    # The local model ignores a schema.
                    all_done = to_spreadsheet(client, model, sheet, with_schema=not local_model, minutes=minutes)
                say(f"Saved {out}." if out else _HOW_TO_KEEP)
            if all_done:
                with _repeating(service.replace_the_dead):
                    all_done = run_twice(
                        client, named or (DEFAULT_MODEL if simulate else model), Path(folder), minutes=minutes
                    )
            if all_done:
                with _repeating(service.replace_the_dead):
                    all_done = review(client, model, Path(folder), is_tiny_model=local_model, minutes=minutes)
            if all_done and economy_jobs:
                with _repeating(service.replace_the_dead):
                    all_done = show_saving(client, economy_jobs)
    if not all_done:
        raise Exit(ExitCode.JOB_NOT_COMPLETED)


@contextmanager
def _scratch_folder() -> Iterator[str]:
    folder, keep = mkdtemp(prefix="llmjobs-demo-"), False
    try:
        yield folder
    except CommandError:
        if keep := any(Path(folder).iterdir()):
            note(f"The service's logs are kept in {folder}.")
        raise
    finally:
        if not keep:
            rmtree(folder)


@contextmanager
def _repeating(action: Callable[[], None]) -> Iterator[None]:
    ended = Event()

    def repeat() -> None:
        while not ended.wait(0.25):
            action()

    with ThreadPoolExecutor(1) as pool:
        repeats = pool.submit(repeat)
        try:
            yield
        finally:
            ended.set()
            repeats.result()
