"""`token create`, `token list` and `token revoke`."""

import sys
from typing import Annotated

import typer

from tracegrade.cli.shell import ByOption, ConfigOption, JsonOption, print_json, print_table, with_runtime
from tracegrade.core.formats import moment
from tracegrade.core.rights import Role

app = typer.Typer(name="token", help="Create, list and revoke named tokens.", no_args_is_help=True)

NameArgument = Annotated[str, typer.Argument(help="A person or a program. Changes are recorded under it.")]


@app.command()
def create(
    actor: ByOption,
    name: NameArgument,
    role: Annotated[Role, typer.Option(case_sensitive=False, help="What it may do.")],
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Print a new token. Only its hash is stored. Once there is one, every request needs a token."""
    from tracegrade.features.access.tokens import create_token

    created = with_runtime(config, lambda runtime: create_token(runtime.db, name, role, actor))
    if as_json:
        print_json(created)
    else:
        print(f"The {role} token of {created.name}. Keep it now: it is not shown again.", file=sys.stderr)
        print(created.token)


@app.command("list")
def list_(as_json: JsonOption = False, config: ConfigOption = None) -> None:
    """List the named tokens, revoked ones last."""
    from tracegrade.features.access.tokens import list_tokens

    tokens = with_runtime(config, lambda runtime: list_tokens(runtime.db))
    if as_json:
        print_json(tokens)
    elif tokens:
        print_table(
            ["name", "role", "created", "by", "revoked"],
            ([t.name, t.role, moment(t.created_at), t.created_by, moment(t.revoked_at)] for t in tokens),
        )
    else:
        print("There is no named token. `tracegrade token create NAME --role ROLE` makes one.")


@app.command()
def revoke(
    actor: ByOption, name: NameArgument, as_json: JsonOption = False, config: ConfigOption = None
) -> None:
    """End a token and its console logins, on every replica."""
    from tracegrade.features.access.tokens import revoke_token

    revoked = with_runtime(config, lambda runtime: revoke_token(runtime.db, name, actor))
    if as_json:
        print_json(revoked)
    else:
        print(f"Revoked the {revoked.role} token of {revoked.name}.")
