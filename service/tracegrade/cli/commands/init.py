import typer

from tracegrade.cli.shell import ConfigOption

app = typer.Typer()


@app.command()
def init(config: ConfigOption = None) -> None:
    """Write a starter configuration. It needs no API key, and never replaces a file."""
    from tracegrade.adapters.config_file import write_starter

    path = write_starter(config)
    print(f"Wrote {path}. Next: `tracegrade check`, then `tracegrade ingest FILE` or `tracegrade serve`.")
