"""What every command shares. Keep the imports light: `--help` runs this."""

import sys

import typer

from .errors import UserError


def new_app() -> typer.Typer:
    return typer.Typer(
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )


def run(app: typer.Typer) -> None:
    """Run a command, turning the errors that users can cause into one message."""
    try:
        app()
    except (UserError, OSError) as error:
        sys.exit(f"Error: {error}")


def notice(message: str) -> None:
    """Tell the user something without touching standard output, which `--json` owns."""
    print(f"Note: {message}", file=sys.stderr, flush=True)
