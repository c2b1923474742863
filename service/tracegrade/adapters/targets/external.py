"""Sends a case to a version of the application that is a command or a URL."""

import asyncio
import os
import shutil
import signal
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from tracegrade.core.cases.conversation import Json
from tracegrade.core.config.datasets import TargetConfig
from tracegrade.core.errors import BadInput
from tracegrade.core.runs.answers import Answer, Target, read_answer
from tracegrade.core.runs.replay import Application, replaying

if TYPE_CHECKING:
    import aiohttp

MAX_ANSWER_BYTES = 8 * 2**20
_STDERR_KEPT = 4000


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


@asynccontextmanager
async def open_target(target: TargetConfig, directory: str | None = None) -> AsyncIterator[Target]:
    check_target(target, directory)
    if target.command:
        run = partial(_run_command, target.command, directory)
        yield replaying(partial(timed, target.timeout, run), target.recordings)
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
        post = partial(_post, session, str(target.url))
        yield replaying(partial(timed, target.timeout, post), target.recordings)


async def timed(timeout: float, application: Application, request: Json) -> Answer:
    started = time.perf_counter()
    try:
        async with asyncio.timeout(timeout):
            answer = await application(request)
    except TimeoutError:
        answer = Answer({}, f"no answer within {timeout:g} s")
    except _Failure as failure:
        answer = Answer({}, str(failure))
    answer.latency_ms = (time.perf_counter() - started) * 1000
    return answer


async def _run_command(command: list[str], directory: str | None, request: Json) -> Answer:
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
            process.stdin.write(msgspec.json.encode(request) + b"\n")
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
    return read_answer(stdout.removesuffix(b"\n").removesuffix(b"\r"), is_json=False)


async def _post(session: "aiohttp.ClientSession", url: str, request: Json) -> Answer:
    import aiohttp

    try:
        async with session.post(url, data=msgspec.json.encode(request), allow_redirects=False) as response:
            if not 200 <= response.status < 300:
                raise _Failure(f"the URL answered with HTTP {response.status}")
            return read_answer(await _read(response.content), response.content_type.endswith("json"))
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
