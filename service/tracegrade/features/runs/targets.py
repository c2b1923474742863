"""Sends a case to a version of the application: a command, a URL or a prompt on a model."""

import asyncio
import os
import shutil
import signal
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import msgspec

from tracegrade.adapters.store.datasets import Case
from tracegrade.core.config.datasets import TargetConfig
from tracegrade.core.errors import BadInput
from tracegrade.core.grading.prompt import render_evidence
from tracegrade.core.grading.values import as_text
from tracegrade.core.grading.verdict import JudgeCall
from tracegrade.core.traces.embedded_json import parse_json
from tracegrade.core.traces.limits import too_deep
from tracegrade.features.datasets.cases import case_trace
from tracegrade.features.datasets.files import Record

if TYPE_CHECKING:
    import aiohttp

    from tracegrade.adapters.llm.judge import Judge

MAX_ANSWER_BYTES = 8 * 2**20
_STDERR_KEPT = 4000


class Answer(msgspec.Struct, gc=False):
    record: Record
    problem: str | None = None  # why there is nothing to grade; quotes no content
    call: JudgeCall | None = None  # what a model charged


Target = Callable[[Case], Awaitable[Answer]]


class _Failure(Exception):
    """The target gave no answer."""


def check_target(target: TargetConfig, directory: str | None = None) -> None:
    """Refuse at once what would fail on every case."""
    if target.command:
        program = target.command[0]
        if not shutil.which(Path(directory or ".").absolute() / program if os.sep in program else program):
            raise BadInput(f"cannot run {program!r}: no such program, or it is not executable")
    if target.token_env and not os.environ.get(target.token_env):
        raise BadInput(f"{target.token_env}, which should hold the target's token, is not set")


def describe_target(target: dict[str, Any] | None) -> str:
    """With no credentials: a command's arguments and a URL's query may hold them."""
    if target is None:
        return "recorded outputs"
    if "url" in target:
        url = urlsplit(target["url"])
        return f"url {url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"
    return f"command {target['command'][0]}" if "command" in target else f"model {target['model']}"


def recorded(outputs: dict[str, Record]) -> Target:
    async def look_up(case: Case) -> Answer:
        record = outputs.get(case["id"], {})
        if "output" in record or "messages" in record:
            return Answer(record)
        failed = record.get("error")
        problem = "the target failed" if failed else "no output was recorded"
        return Answer({"error_message": record.get("error_message", failed)} if failed else {}, problem)

    return look_up


@asynccontextmanager
async def open_target(target: TargetConfig, directory: str | None = None) -> AsyncIterator[Target]:
    """A command or a URL."""
    check_target(target, directory)
    if target.command:
        yield partial(_within, target.timeout, partial(_run_command, target.command, directory))
        return
    import aiohttp

    headers = {"Content-Type": "application/json"}
    if target.token_env:
        headers["Authorization"] = f"Bearer {os.environ[target.token_env].strip()}"
    async with aiohttp.ClientSession(
        headers=headers,
        connector=aiohttp.TCPConnector(limit=0),
        cookie_jar=aiohttp.DummyCookieJar(),  # one case must not shape the next
        timeout=aiohttp.ClientTimeout(),
    ) as session:
        yield partial(_within, target.timeout, partial(_post, session, str(target.url)))


async def ask_model(judge: "Judge", target: TargetConfig, case: Case) -> Answer:
    """The model gets the conversation, the documents and the tool results, and never `expected`."""
    from tracegrade.adapters.llm.judge import price_of

    trace, model = case_trace(case), str(target.model)
    turns = [
        {"role": m.role, "content": m.content}
        for m in trace.messages
        if m.role in ("user", "assistant") and m.content
    ]
    if not turns or turns[-1]["role"] != "user":
        if trace.input is None:
            return Answer({}, "the case has no request to send")
        turns.append({"role": "user", "content": as_text(trace.input)})
    if context := {key: value for key in ("documents", "tool_calls") if (value := getattr(trace, key))}:
        turns[-1]["content"] = f"{render_evidence(context)}\n\n{turns[-1]['content']}"
    system = target.prompt or "\n\n".join(m.content for m in trace.messages if m.role == "system")

    reply = await judge.complete(model, turns, system, target.timeout)
    price = price_of(judge.config, model)
    usage = reply.usage
    call = JudgeCall(verdict="unknown", input_tokens=usage.input_tokens, output_tokens=usage.output_tokens)
    call.cost_usd = price.of(usage) if price else None
    record = {"model": model, "input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens}
    return Answer(record | {"output": reply.text}, reply.problem, call)


async def _within(seconds: float, target: Target, case: Case) -> Answer:
    try:
        async with asyncio.timeout(seconds):
            return await target(case)
    except TimeoutError:
        return Answer({}, f"no answer within {seconds:g} s")
    except _Failure as failure:
        return Answer({}, str(failure))


async def _run_command(command: list[str], directory: str | None, case: Case) -> Answer:
    pipe = asyncio.subprocess.PIPE
    environment = {name: value for name, value in os.environ.items() if not name.startswith("TRACEGRADE_")}
    try:
        process = await asyncio.create_subprocess_exec(
            *command,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            cwd=directory,
            env=environment,
            start_new_session=True,
        )
    except OSError as error:
        raise _Failure(f"the command could not start: {error.strerror}") from None
    assert process.stdin and process.stdout and process.stderr
    stderr = asyncio.create_task(_last_lines(process.stderr))
    try:
        with suppress(ConnectionError, RuntimeError):  # it need not read its case, and may be gone already
            process.stdin.write(msgspec.json.encode(case) + b"\n")
        process.stdin.close()
        stdout = await _read(process.stdout)
        if status := await process.wait():
            return Answer({"error_message": await stderr}, f"the command exited with status {status}")
    except BaseException:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # its own group, so that its children end with it
        with suppress(TimeoutError):  # a pipe closes only when it has been read to its end
            await asyncio.wait_for(asyncio.gather(process.stdout.read(), process.wait()), 1)
        raise
    finally:
        stderr.cancel()
    return _answer(stdout.removesuffix(b"\n").removesuffix(b"\r"), is_json=False)


async def _post(session: "aiohttp.ClientSession", url: str, case: Case) -> Answer:
    import aiohttp

    try:
        async with session.post(url, data=msgspec.json.encode(case), allow_redirects=False) as response:
            if not 200 <= response.status < 300:
                raise _Failure(f"the URL answered with HTTP {response.status}")
            return _answer(await _read(response.content), response.content_type.endswith("json"))
    except aiohttp.ClientError as error:
        raise _Failure(f"the URL could not be reached ({type(error).__name__})") from None


async def _read(stream: "asyncio.StreamReader | aiohttp.StreamReader") -> bytes:
    data = bytearray()
    while chunk := await stream.read(2**16):
        data += chunk
        if len(data) > MAX_ANSWER_BYTES:
            raise _Failure(f"the target wrote more than {MAX_ANSWER_BYTES >> 20} MiB")
    return bytes(data)


async def _last_lines(stream: asyncio.StreamReader) -> str:
    """Whole lines only: a value that is cut in half cannot be redacted."""
    tail = b""
    while chunk := await stream.read(2**16):
        tail = (tail + chunk)[-_STDERR_KEPT:]
    return (tail if len(tail) < _STDERR_KEPT else tail.partition(b"\n")[2]).decode(errors="replace")


def _answer(body: bytes, is_json: bool) -> Answer:
    """A JSON object with `output` is a trace. Anything else is the output itself."""
    text = body.decode(errors="replace")
    with suppress(ValueError):
        value = parse_json(text)
        if isinstance(value, dict) and "output" in value and not too_deep(value):
            return Answer(value)
        if is_json and not too_deep(value):
            return Answer({"output": value})
    return Answer({"output": text})
