import os
import shutil
import signal
import stat
import subprocess
import sys
from contextlib import contextmanager

import psutil
import pytest

from tests.support.postgres import psql
from tests.support.waiting import eventually
from tracegrade.adapters.store.local import binaries
from tracegrade.adapters.store.local.cluster import private_cluster, unprivileged
from tracegrade.core.errors import BadInput, Unavailable

USER = """
import pathlib, sys
from tracegrade.adapters.store.local.cluster import private_cluster, unprivileged
with private_cluster(pathlib.Path(sys.argv[1])) as url:
    print(url, flush=True)
    sys.stdin.read()
"""
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs to become another user")


@contextmanager
def other_process(home, prefix=()):
    command = [*prefix, sys.executable, "-c", USER, home]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield process


def postmaster(home):
    return psutil.Process(int((home / "postgres/data/postmaster.pid").read_text().split()[0]))


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_data_outlives_the_server_which_stops_with_its_last_user(tmp_path):
    with private_cluster(tmp_path) as url:
        psql(url, "CREATE TABLE kept AS SELECT 7 AS n")
        assert psql(url, "SHOW fsync") == "on"
        server = postmaster(tmp_path)
    assert is_gone(server)
    with private_cluster(tmp_path) as url:
        assert psql(url, "SELECT n FROM kept") == "7"


def test_commands_that_start_together_share_one_server_and_a_killed_one_leaves_none(tmp_path):
    with other_process(tmp_path) as first, other_process(tmp_path) as second:
        with private_cluster(tmp_path) as url:
            assert first.stdout.readline().strip() == second.stdout.readline().strip() == url
            server = postmaster(tmp_path)
            supervisor = server.parent()
        first.kill()
        first.wait()
        assert psql(url, "SELECT 1") == "1"
        assert postmaster(tmp_path) == server
        second.kill()
        eventually(lambda: is_gone(server) and is_gone(supervisor))


@pytest.mark.parametrize("victim", ["server", "supervisor"])
def test_it_recovers_from_kill_9(tmp_path, victim):
    with private_cluster(tmp_path) as url:
        psql(url, "CREATE TABLE kept AS SELECT 7 AS n")
        server = postmaster(tmp_path)
        (server if victim == "server" else server.parent()).send_signal(signal.SIGKILL)
        eventually(lambda: is_gone(server))
        if victim == "server":
            assert eventually(lambda: psql(url, "SELECT n FROM kept")) == "7"
    with private_cluster(tmp_path) as url:
        assert psql(url, "SELECT n FROM kept") == "7"


def test_a_stale_pid_file_that_names_a_living_process_is_ignored(tmp_path):
    with private_cluster(tmp_path):
        lines = (tmp_path / "postgres/data/postmaster.pid").read_text().splitlines()
    (tmp_path / "postgres/data/postmaster.pid").write_text("\n".join([str(os.getpid()), *lines[1:]]))
    with private_cluster(tmp_path) as url:
        assert psql(url, "SELECT 1") == "1"


@pytest.mark.parametrize("source", ["machine", "extra"])
def test_a_long_odd_home_under_a_private_parent_changes_no_permission(tmp_path, monkeypatch, source):
    if source == "extra":
        monkeypatch.setattr(binaries, "_PACKAGED", ())
        monkeypatch.setattr(
            shutil, "which", lambda name, which=shutil.which: name != "postgres" and which(name)
        )
        assert "pixeltable" in str(binaries.postgres_binaries())
    home = tmp_path / "private" / ("my d\u00e9j\u00e0, 'vu' $HOME " + "x" * 120)
    home.parent.mkdir(mode=0o700)
    before = [parent.stat().st_mode for parent in home.parents]
    with private_cluster(home) as url:
        sockets = psql(url, "SHOW unix_socket_directories")
        assert stat.S_IMODE(os.lstat(sockets).st_mode) == 0o700
        assert psql(url, "SHOW listen_addresses") == ""
    assert [parent.stat().st_mode for parent in home.parents] == before
    assert stat.S_IMODE((home / "postgres").stat().st_mode) == 0o700
    assert not os.path.lexists(sockets)


@as_root
def test_it_works_for_an_ordinary_user(tmp_path):
    # The prefix lets this user reach an interpreter that may live in root's home.
    with other_process(tmp_path, unprivileged()) as user:
        assert psql(user.stdout.readline().strip(), "SELECT 1") == "1"
        assert (tmp_path / "postgres").owner() == "nobody"
    assert user.returncode == 0


def test_a_failed_statement_leaves_no_content_in_the_log(tmp_path):
    with private_cluster(tmp_path) as url, pytest.raises(AssertionError, match="my secret"):
        psql(url, "SELECT 'my secret'::int")
    assert "secret" not in (tmp_path / "postgres/server.log").read_text()


def test_errors_say_what_to_do(tmp_path, monkeypatch):
    with private_cluster(tmp_path):
        pass
    data = tmp_path / "postgres/data"
    (data / "postgresql.conf").write_text("no_such_setting = 1")
    with pytest.raises(Unavailable, match=r"did not start(.|\n)*contains errors"), private_cluster(tmp_path):
        pass
    (data / "PG_VERSION").write_text("9\n")
    with (
        pytest.raises(BadInput, match=r"needs PostgreSQL 9 \(found \d+ in .*pg_upgrade"),
        private_cluster(tmp_path),
    ):
        pass
    with pytest.raises(BadInput, match="TRACEGRADE_HOME"), private_cluster(data / "PG_VERSION"):
        pass
    monkeypatch.setattr(binaries, "_candidates", tuple)
    with pytest.raises(BadInput, match="`postgres` extra"), private_cluster(tmp_path / "new"):
        pass
