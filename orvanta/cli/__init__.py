"""The `orvanta` command: a thin face on the engine.

The engine takes most of a second to import, so commands import it only when they run.
"""

import gc
import logging
import sys

from orvanta.cli import control, instances, models, running, terminal, waits, workspaces
from orvanta.cli.app import app
from orvanta.errors import OrvantaError

__all__ = ["app", "main"]

_WARNINGS = terminal.Warnings()

for group in (running, models, instances, waits, control, workspaces):
    app.add_typer(group.commands)


def main() -> None:
    logging.getLogger("orvanta").addHandler(_WARNINGS)
    gc.set_threshold(100_000)  # a command mostly imports, which makes objects but no garbage
    try:
        app(prog_name="orvanta")
    except (OrvantaError, OSError) as error:
        terminal.complain(str(error))
        sys.exit(1)
    finally:
        gc.freeze()  # spares the interpreter a last collection
