"""The private PostgreSQL cluster in the home folder, for when no database URL is set.

Two file locks govern it, and the kernel releases both however a process dies. Every user shares `users.lock`,
and the supervisor stops the server when it can have that lock alone. Every process of the server holds
`server.lock`, so whoever can take it knows that none is left, and may start one.

The server listens only on a socket in a folder that no other user can enter.
"""

import fcntl
import os
import pwd
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote

from tracegrade.adapters.store.local.binaries import postgres_binaries
from tracegrade.core.errors import BadInput, Unavailable

_START_SECONDS = 120  # long enough for crash recovery
_SOCKET = ".s.PGSQL.5432"
_SETTINGS = ("listen_addresses=", "port=5432", "timezone=UTC", "jit=off", "max_connections=200")


@contextmanager
def private_cluster(home: Path) -> Iterator[str]:
    """Yields the URL of the cluster, which runs for as long as any process is inside this block."""
    folder = home.expanduser().absolute() / "postgres"
    with ExitStack() as stack:
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder.chmod(0o700)
            users = stack.enter_context((folder / "users.lock").open("a"))
        except OSError as error:
            raise BadInput(
                f"cannot keep a database in {folder}: {error.strerror}; "
                "set TRACEGRADE_HOME to a folder of your own, or set TRACEGRADE_DATABASE_URL"
            ) from error
        fcntl.flock(users, fcntl.LOCK_SH)
        sockets = _join(folder)
        stack.callback(_leave, users)
        yield f"postgresql://tracegrade@/postgres?host={quote(sockets)}&port=5432"


def discard_cluster(home: Path) -> None:
    """Deletes the cluster's data, unless some process is using it."""
    folder = home / "postgres"
    if (folder / "data").exists():
        with (folder / "users.lock").open("a") as users:
            if not _take(users):
                raise BadInput(f"the database in {folder} is in use; stop the command that uses it")
            shutil.rmtree(folder / "data")


def unprivileged(owner: int | None = None) -> list[str]:
    """The words to put before a server's command, since PostgreSQL refuses to run as root.

    The server becomes `owner` (or nobody) but may still cross root's private folders to reach its data and
    its binaries, so no permission has to change. It is also told to stop if its parent dies.
    """
    setpriv = shutil.which("setpriv")
    if os.geteuid() != 0:
        return [setpriv, "--pdeathsig=INT"] if setpriv else []
    if not setpriv:
        raise BadInput("as root the private database needs setpriv (util-linux); or run as an ordinary user")
    user = pwd.getpwuid(owner) if owner else pwd.getpwnam("nobody")
    return [
        setpriv,
        *(f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--clear-groups", "--pdeathsig=INT"),
        *("--securebits=+no_setuid_fixup", "--inh-caps=+dac_override", "--ambient-caps=+dac_override"),
    ]


def _join(folder: Path) -> str:
    """Starts the server unless it runs, and returns the folder of its socket."""
    deadline, started = time.monotonic() + _START_SECONDS, False
    while time.monotonic() < deadline:
        if sockets := _ready(folder):
            return sockets
        with (folder / "server.lock").open("a") as server:
            if _take(server):
                if started:
                    break
                _start(folder, server.fileno())
                started = True
        time.sleep(0.005)
    raise _failure(folder)


def _leave(users: IO[str]) -> None:
    """The last user outstays the server, so that nothing is running once its command has returned."""
    for _ in range(100):
        fcntl.flock(users, fcntl.LOCK_UN)
        time.sleep(0.002)
        if not _take(users):
            fcntl.flock(
                users, fcntl.LOCK_SH
            )  # at once if the holder is a user, after the stop if the supervisor
            return


def _take(lock: IO[str]) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _ready(folder: Path) -> str | None:
    try:
        *_, sockets, _, _, status = (
            (folder / "data/postmaster.pid").read_text("utf-8", "replace").splitlines()
        )
        if status.strip() != "ready":
            return None
        with socket.socket(socket.AF_UNIX) as probe:  # the file outlives a crash
            probe.connect(f"{sockets}/{_SOCKET}")
    except (OSError, ValueError):
        return None
    return sockets


def _start(folder: Path, server_lock: int) -> None:
    data = folder / "data"
    with (folder / "server.log").open("w") as log:
        options: dict[str, Any] = {
            "stdin": subprocess.DEVNULL,
            "stdout": log,
            "stderr": log,
            "cwd": "/",
            "pass_fds": [server_lock],
            "env": {name: value for name, value in os.environ.items() if not name.startswith("PG")}
            | {"LC_ALL": "C"},
        }
        if not data.exists():
            _create(folder, options)
        binaries = postgres_binaries(data)
        # No server is left, but these may name a process id that has since been reused.
        for stale in (data / "postmaster.pid", folder / f"{_SOCKET}.lock"):
            stale.unlink(missing_ok=True)
        # A socket's path is limited to about 100 bytes, and is parsed as a list by server and client.
        fits = re.fullmatch(r"[\w./-]{1,85}", str(folder), re.ASCII)
        sockets = str(folder) if fits else tempfile.mkdtemp(prefix="tracegrade-", dir="/tmp")
        server = [
            *unprivileged(data.stat().st_uid),
            str(binaries / "postgres"),
            "-D",
            str(data),
            "-k",
            sockets,
        ]
        # Failed statements would otherwise put rows, and so trace content, in the log.
        server += [
            f"--{setting}" for setting in (*_SETTINGS, "log_min_messages=fatal", "log_error_verbosity=terse")
        ]
        supervisor = [sys.executable, "-I", "-S", str(Path(__file__).with_name("supervisor.py"))]
        supervisor += [str(folder / "users.lock"), str(server_lock), "" if fits else sockets]
        subprocess.run([*supervisor, *server], start_new_session=True, check=False, **options)


def _create(folder: Path, options: dict[str, Any]) -> None:
    """Made under another name, so that an interrupted first run leaves nothing half made."""
    draft = folder / "draft"
    shutil.rmtree(draft, ignore_errors=True)
    initdb = [*unprivileged(), str(postgres_binaries() / "initdb"), "--pgdata", str(draft)]
    initdb += [
        "--username=tracegrade",
        "--auth-local=trust",
        "--auth-host=reject",
        "--encoding=UTF8",
        "--locale=C",
    ]
    if subprocess.run(initdb, check=False, **options).returncode:
        raise _failure(folder)
    draft.rename(folder / "data")


def _failure(folder: Path) -> Unavailable:
    log = folder / "server.log"
    last_lines = "\n".join(log.read_text("utf-8", "replace").splitlines()[-5:])
    return Unavailable(f"the private PostgreSQL did not start; {log} ends:\n{last_lines}")
