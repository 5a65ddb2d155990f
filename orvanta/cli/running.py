"""Commands that run things on this machine."""

from orvanta.cli import terminal
from orvanta.cli.app import Commands
from orvanta.cli.options import Json

commands = Commands("Run")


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
