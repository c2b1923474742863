from typing import Annotated

import typer

from tracegrade.cli.shell import ByOption, ConfigOption, JsonOption, print_json, print_table, with_runtime
from tracegrade.core.formats import moment

app = typer.Typer()


@app.command()
def erase(
    actor: ByOption,
    user: Annotated[str | None, typer.Option(metavar="ID", help="A user id, or its pseudonym.")] = None,
    session: Annotated[str | None, typer.Option(metavar="ID", help="A session id, or its pseudonym.")] = None,
    trace: Annotated[str | None, typer.Option(metavar="ID", help="A trace id.")] = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Remove someone's content everywhere, and keep it from coming back."""
    from tracegrade.features.privacy.erasure import erase_content

    receipt = with_runtime(
        config,
        lambda runtime: erase_content(
            runtime.db, runtime.redactor, actor, user=user, session=session, trace=trace
        ),
    )
    if as_json:
        print_json(receipt)
        return
    when = moment(receipt.time, seconds=True)
    title = f"Erased {receipt.subject} {receipt.key} at {when}, by {receipt.erased_by}"
    rows = ((what.replace("_", " "), count) for what, count in receipt.removed.items())
    print_table(["what", "removed"], rows, title)
    if not any(receipt.removed.values()):
        print("Nothing was kept under this id.")
    print(f"Content of this {receipt.subject} will not be kept again.")
