"""The little that a shell must know of the database, which it never queries."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tracegrade.adapters.store.database import OUTAGES as OUTAGES
from tracegrade.adapters.store.local.cluster import discard_cluster, private_cluster


@contextmanager
def fresh_private_database(home: Path) -> Iterator[None]:
    """Discards the private database in `home`, and keeps a new one running there."""
    discard_cluster(home)
    home.mkdir(parents=True, exist_ok=True)
    with private_cluster(home):
        yield
