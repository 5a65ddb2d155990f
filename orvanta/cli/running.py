"""Commands that run things on this machine."""

import signal
import time
from contextlib import ExitStack, closing, suppress
from typing import TYPE_CHECKING, Annotated

from typer import BadParameter, Exit, Option

import orvanta
from orvanta.cli import describe, options, terminal
from orvanta.cli.app import Call, Commands
from orvanta.cli.instances import conclude
from orvanta.cli.models import has_errors, load_extensions
from orvanta.cli.options import BusinessKey, Json, Model, Var, VarFile

if TYPE_CHECKING:
    from orvanta.stack.member import Member

commands = Commands("Run")

POLL_SECONDS = 0.01
IDLE_SECONDS = 0.2

# The settings are read from a private file, so that no password is shown or pasted.
SNIPPET = """\
import json, pathlib
from celery import Celery

app = Celery()
app.conf.update(json.loads(pathlib.Path({path!r}).read_text()))
print(app.send_task("orvanta.processes", queue="orvanta").get())
# app.send_task("orvanta.run", ["PROCESS"], {{"variables": {{}}}}, queue="orvanta").get()
"""


def _leave_in_order_on_signals() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)


@commands.add
def run(
    call: Call,
    model: Model,
    var: Var = None,
    var_file: VarFile = None,
    process: Annotated[
        str | None, Option(metavar="ID", help="Which of the model's. Default: the first.")
    ] = None,
    business_key: BusinessKey = None,
) -> None:
    """Deploy a model, start it and follow it to its end."""
    from orvanta.settings import Settings
    from orvanta.stack.member import Member

    variables, settings = options.variables(var, var_file), Settings.load()
    _leave_in_order_on_signals()
    # The stack starts first, so that its imports run side by side with this command's.
    is_needed = settings.is_embedded and model.exists()
    stack = call.cleanup.enter_context(Member(settings)) if is_needed else None
    load_extensions()
    if has_errors(issues := orvanta.validate(model)):
        describe.issues(issues, stderr=True)
        raise Exit(1)

    from orvanta.cli.follow import Follower

    if stack is not None:
        stack.wait()
    deployment = call.engine.deploy(model)
    describe.issues(deployment.warnings, stderr=True)
    names = [deployed.id for deployed in deployment.processes]
    if process not in (None, *names):
        raise BadParameter(f"{model} has only {', '.join(names)}", param_hint="--process")
    instance = call.engine.start(process or names[0], variables, business_key=business_key)
    title = f"{instance.process} v{instance.version}"
    terminal.line("Started ", (title, "bold"), f" as {instance.id}", stderr=call.json)
    follower = Follower(call.engine, stderr=call.json, own_workers=stack is not None)
    try:
        instance = follower.follow(instance, stack.is_ready if stack else lambda: None)
    except KeyboardInterrupt:
        terminal.note(f"\nThe instance is kept, and goes on when workers run: {instance.id}")
        raise
    terminal.line(stderr=call.json)
    if (stalled := follower.stalled_call) is not None:
        terminal.note(f"It waits for the called instance {stalled.id}, which has an incident.")
        call.answer(instance, lambda _: describe.instance(stalled))
        raise Exit(1)
    conclude(call, instance)


@commands.plain
def up(
    flower_port: Annotated[
        int | None,
        Option(metavar="N", min=0, max=65535, help="Default: 5555, or else any free port."),
    ] = None,
) -> None:
    """Run a broker, workers and Flower until Ctrl-C."""
    from orvanta.settings import Settings
    from orvanta.stack.flower import Flower
    from orvanta.stack.member import Member

    settings, flower = Settings.load(), Flower(flower_port)
    load_extensions()
    if not settings.is_embedded:
        with orvanta.Engine() as engine:
            engine.processes()  # a worker would wait for ever for a database that is not there
    _leave_in_order_on_signals()
    with ExitStack() as cleanup, suppress(KeyboardInterrupt):
        stack = cleanup.enter_context(Member(settings))
        cleanup.callback(terminal.note, "Stopping.")
        while not stack.is_ready():
            _relay_log(stack, POLL_SECONDS)
        cleanup.enter_context(closing(flower.start(stack.folder.log)))
        while not flower.is_ready():
            _relay_log(stack, POLL_SECONDS)
        terminal.line(("Orvanta is up.", "bold green"), " Ctrl-C stops it.")
        terminal.line()
        terminal.table([*settings.describe().items(), ("Flower", flower.url)], indent="  ")
        describe.heading("From any Celery client:")
        print(f"\n{SNIPPET.format(path=str(stack.folder.client))}", flush=True)
        while True:
            stack.is_ready()
            _relay_log(stack, IDLE_SECONDS)


def _relay_log(stack: "Member", pause: float) -> None:
    time.sleep(pause)
    if news := stack.news():
        terminal.block(news, style="dim", stderr=True)


@commands.plain
def languages(json: Json = False) -> None:
    """Show what this machine can run, and how to get the rest."""
    from orvanta.outbox import language_queue
    from orvanta_executors import LANGUAGES

    if json:
        terminal.print_json(
            [
                {
                    "name": name,
                    "queue": language_queue(name),
                    "available": language.available(),
                    "missing": language.missing(),
                    "install": language.install_hint,
                    "aliases": language.aliases,
                    "extensions": language.extensions,
                    "business_errors": language.no_business_error is None,
                }
                for name, language in LANGUAGES.items()
            ]
        )
        return
    rows: list[list[terminal.Cell]] = [
        [
            name,
            ("ready", "green") if language.available() else ("missing", "yellow"),
            terminal.as_text(language.no_business_error is None),
            "" if language.available() else language.install_hint,
        ]
        for name, language in LANGUAGES.items()
    ]
    terminal.table(rows, ["language", "here", "business errors", "to install"])
