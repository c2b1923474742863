"""`tracegrade run`"""

import re
import shlex
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from tracegrade.cli.runs import (
    OutputsOption,
    ProgressLine,
    ServerOption,
    exit_unless_completed,
    print_report,
    until_terminated,
    with_server,
)
from tracegrade.cli.shell import ActorOption, ConfigOption, JsonOption, with_runtime
from tracegrade.core.errors import BadInput

if TYPE_CHECKING:
    from tracegrade.core.config.datasets import TargetConfig
    from tracegrade.features.runs.client import Server
    from tracegrade.features.runs.lifecycle import RunRequest
    from tracegrade.features.runs.summary import Report
    from tracegrade.features.runtime import Runtime

app = typer.Typer()

_FILE_SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".gz")
_SHELL_SYNTAX = {"|", "||", "&&", ";", ">", ">>", "<", "2>&1"}

ReportFiles = dict[Literal["junit", "markdown"], Path]


@app.command(context_settings={"allow_extra_args": True})  # for `--grader a b`
def run(
    context: typer.Context,
    dataset: Annotated[str, typer.Argument(help="A dataset's name, or a file of cases.")],
    version: Annotated[str, typer.Option(help="The version of your application that is tested.")],
    actor: ActorOption,
    grader: Annotated[
        list[str] | None, typer.Option(help="May be repeated [default: each case's own].")
    ] = None,
    outputs: OutputsOption = None,
    command: Annotated[str | None, typer.Option(help="Gets each case as JSON on standard input.")] = None,
    url: Annotated[str | None, typer.Option(help="Gets each case as a JSON POST.")] = None,
    model: Annotated[
        list[str] | None, typer.Option(help="On the judge's provider. Repeat it for several runs.")
    ] = None,
    target: Annotated[str | None, typer.Option(help="An entry under `targets`.")] = None,
    prompt: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="The model's system prompt.")
    ] = None,
    token_env: Annotated[
        str | None, typer.Option(help="The variable that holds the URL's bearer token.")
    ] = None,
    timeout: Annotated[str | None, typer.Option(help="For one case [default: 60s].")] = None,
    concurrency: Annotated[
        int | None, typer.Option(min=1, max=256, help="Cases at once [default: 8].")
    ] = None,
    category: Annotated[str | None, typer.Option(help="Only this category.")] = None,
    dataset_version: Annotated[int | None, typer.Option(help="An earlier version of the dataset.")] = None,
    junit: Annotated[Path | None, typer.Option(dir_okay=False, help="Write JUnit XML here.")] = None,
    markdown: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Write a Markdown summary here.")
    ] = None,
    server: ServerOption = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Send a dataset's cases to a version of your application, and grade the answers."""
    from tracegrade.features.datasets.files import read_cases, read_outputs, rows_at
    from tracegrade.features.runs.lifecycle import RunRequest

    if sum(given is not None for given in (outputs, command, url, model or None, target)) != 1:
        raise BadInput("give exactly one of --outputs, --command, --url, --model and --target")
    name, cases = dataset, None
    if "/" in dataset or (dataset.lower().endswith(_FILE_SUFFIXES) and Path(dataset).is_file()):
        name, cases = Path(dataset).name, read_cases(rows_at(Path(dataset)))
    recorded = read_outputs(rows_at(outputs)) if outputs else None
    if context.args and not grader:
        raise BadInput(f"{context.args[0]!r} is one argument too many; name graders with --grader")
    named = [*(grader or ()), *context.args]
    graders = [each.strip() for given in named for each in given.split(",")]
    options = {
        "command": None if command is None else _words(command),
        "url": url,
        "prompt": prompt and _text(prompt),
        "token_env": token_env,
        "timeout": timeout,
        "concurrency": concurrency,
    }
    keys = {key: value for key, value in options.items() if value is not None}
    files: ReportFiles = {"junit": junit} if junit else {}
    if markdown:
        files["markdown"] = markdown

    request = RunRequest.model_construct(
        dataset=name,
        version=version,
        cases=cases,
        dataset_version=dataset_version,
        category=category,
        graders=graders,
        target=target,
    )
    plan = _Plan(request, recorded, keys, files, actor)
    for each in [plan.on_model(one, several=len(model) > 1) for one in model] if model else [plan]:
        report = with_server(server, each.run_there) if server else with_runtime(config, each.run_here)
        print_report(report, as_json)
        exit_unless_completed(report)


@dataclass
class _Plan:
    request: "RunRequest"
    recorded: dict[str, dict[str, Any]] | None
    target_keys: dict[str, Any]
    files: ReportFiles
    actor: str

    def on_model(self, model: str, several: bool) -> "_Plan":
        """Each of several models is a version of its own, with its own report files."""
        plan = replace(self, target_keys=self.target_keys | {"model": model})
        if several:
            plan.request = self.request.model_copy(update={"version": f"{self.request.version}+{model}"})
            suffix = re.sub(r"[^\w.-]", "_", model)
            plan.files = {
                format: path.with_stem(f"{path.stem}-{suffix}") for format, path in self.files.items()
            }
        return plan

    async def run_here(self, runtime: "Runtime") -> "Report":
        from tracegrade.features.datasets.library import cases_to_run
        from tracegrade.features.runs.lifecycle import create_run, named_target
        from tracegrade.features.runs.reports import render
        from tracegrade.features.runs.runner import execute
        from tracegrade.features.runs.summary import report_of

        asked, db = self.request, runtime.db
        source = self.recorded or self._target(named_target(runtime, asked.target) if asked.target else None)
        chosen = await cases_to_run(
            runtime, asked.dataset, asked.cases, asked.dataset_version, asked.category, self.actor
        )
        run = await create_run(
            runtime, db, chosen, asked.version, asked.graders, source, self.actor, str(Path.cwd())
        )
        run = await until_terminated(execute(runtime, run, self.recorded, ProgressLine()))
        for format, path in self.files.items():
            _write(path, (await render(db, run, format)).encode())
        return await report_of(db, run, so_far=True)

    async def run_there(self, server: "Server") -> "Report":
        keys = self.target_keys
        sent = {key: keys.get(key) for key in ("model", "prompt")} | {
            "outputs": self.recorded and [*self.recorded.values()]
        }
        own_target = self._target() if "command" in keys or "url" in keys else None
        report = await server.run(self.request.model_copy(update=sent), own_target, ProgressLine())
        for format, path in self.files.items():
            _write(path, await server.fetch(f"/runs/{report.run_id}/report", format=format))
        return report

    def _target(self, configured: "TargetConfig | None" = None) -> "TargetConfig":
        from pydantic import ValidationError

        from tracegrade.core.config.datasets import TargetConfig
        from tracegrade.features.runs.targets import check_target

        try:
            target = TargetConfig(**(configured.model_dump() if configured else {}) | self.target_keys)
        except ValidationError as error:
            [first, *_] = error.errors()
            option = f"--{first['loc'][0]}: " if first["loc"] else ""
            raise BadInput(option + first["msg"].removeprefix("Value error, ")) from None
        check_target(target)
        return target


def _words(command: str) -> list[str]:
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise BadInput(f"--command: {error}") from None
    if _SHELL_SYNTAX.intersection(shlex.split(command, posix=False)):
        raise BadInput("--command is not run by a shell; for pipes and redirection write `sh -c '…'`")
    return words


def _text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise BadInput(f"{path}: not UTF-8 text") from None


def _write(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None
