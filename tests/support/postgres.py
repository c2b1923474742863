"""PostgreSQL and PgBouncer."""

import os
import shutil
import signal
import uuid
from contextlib import contextmanager
from urllib.parse import urlsplit

from tests.support.process import MissingTool, Server, run, tool
from tracegrade.adapters.store.local.binaries import postgres_binaries
from tracegrade.adapters.store.local.cluster import unprivileged
from tracegrade.core.errors import BadInput


def _program(name):
    try:
        return postgres_binaries() / name
    except BadInput as error:
        raise MissingTool("PostgreSQL is not installed: run `make tools`") from error


def psql(url, sql):
    return run(_program("psql"), "--no-psqlrc", "--no-align", "--tuples-only", "--command", sql, url).strip()


@contextmanager
def fresh_database(server_url, copy_of=None):
    """The URL of a new database on that server: empty, or a copy of one that nobody is connected to."""
    name = f"test_{uuid.uuid4().hex}"
    template = f" TEMPLATE {urlsplit(copy_of).path[1:]}" if copy_of else ""
    psql(server_url, f"CREATE DATABASE {name}{template}")
    try:
        yield urlsplit(server_url)._replace(path=f"/{name}").geturl()
    finally:
        psql(server_url, f"DROP DATABASE {name} WITH (FORCE)")


class Postgres(Server):
    """`settings` override postgresql.conf. With `certificates` it accepts only TLS."""

    stop_signal = signal.SIGINT

    def __init__(self, certificates=None, **settings):
        super().__init__()
        self.url = f"postgresql://postgres@{self.address}/postgres"
        self.certificates = certificates
        self.settings = {"fsync": "off", "max_connections": 300, "unix_socket_directories": ""} | settings

    def prepare(self):
        data = self.folder / "data"
        options = ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync"]
        run(*unprivileged(), _program("initdb"), *options, data, cwd="/")
        if self.certificates:
            (data / "pg_hba.conf").write_text("hostssl all all 127.0.0.1/32 trust\n")
            self.settings |= {
                "ssl": "on",
                "ssl_cert_file": self.certificates.cert,
                "ssl_key_file": self.certificates.key,
            }

    def command(self):
        settings = {"listen_addresses": "127.0.0.1", "port": self.port} | self.settings
        flags = [f"--{name}={value}" for name, value in settings.items()]
        return [*unprivileged(), _program("postgres"), "-D", self.folder / "data", *flags]

    def is_ready(self):
        return psql(self.url, "SELECT 1")

    def kill(self):
        """An immediate shutdown: a crash to its clients and its data, but no backend is left over."""
        return self._end(signal.SIGQUIT, 60)


class PgBouncer(Server):
    """Transaction mode, in front of one database."""

    def __init__(self, database_url):
        super().__init__()
        self.target = urlsplit(database_url)
        self.url = f"postgresql://{self.target.username}@{self.address}/pooled"

    def prepare(self):
        target = self.target
        password = f"password={target.password}" if target.password else ""
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\npooled = host={target.hostname} port={target.port or 5432} "
            f"dbname={target.path[1:]} user={target.username} {password}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 4\n"
            "server_round_robin = 1\n"  # so that anything relying on a session fails at once
        )
        if os.geteuid() == 0:
            shutil.chown(self.folder, "nobody")

    def command(self):
        return [*unprivileged(), tool("pgbouncer"), self.folder / "pgbouncer.ini"]
