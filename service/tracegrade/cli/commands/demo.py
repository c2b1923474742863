"""`demo`."""

import sys
from typing import Annotated

import typer

from tracegrade.cli.shell import ConfigOption

app = typer.Typer()


@app.command()
def demo(
    judge: Annotated[bool, typer.Option("--judge", help="Add a judge. It needs ANTHROPIC_API_KEY.")] = False,
    serve: Annotated[
        bool | None, typer.Option(help="End by serving the console.", show_default="on a terminal")
    ] = None,
    port: Annotated[int, typer.Option(min=1, max=65535)] = 4318,
    send: Annotated[
        str | None, typer.Option(metavar="URL", help="Only send endless sample traffic there, as OTLP/HTTP.")
    ] = None,
    config: ConfigOption = None,
) -> None:
    """Run the whole loop on generated traffic, in a private database of its own."""
    from tracegrade.adapters.environment import read_settings

    settings = read_settings()
    if send:
        from tracegrade.demo.sender import send_forever

        token = settings.ingest_token or settings.api_token
        send_forever(send, token.get_secret_value() if token else None)
    else:
        from tracegrade.cli.tour import give_tour

        serve = sys.stdout.isatty() if serve is None else serve
        give_tour(settings.home.expanduser().absolute() / "demo-tour", judge=judge, serve=serve, port=port)
