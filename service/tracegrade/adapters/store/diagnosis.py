"""What `check --connect` asks of the database. It changes nothing."""

import msgspec

from tracegrade.adapters.store.database import Executor


class Diagnosis(msgspec.Struct):
    major: int
    encoding: str
    read_only: bool
    may_create: bool
    role: str


async def diagnose(db: Executor) -> Diagnosis:
    [row] = await db.fetch(
        """
        SELECT current_setting('server_version_num')::int / 10000, current_setting('server_encoding'),
               current_setting('transaction_read_only')::bool,
               coalesce(has_schema_privilege(current_schema(), 'CREATE'), false), current_user::text
        """
    )
    return Diagnosis(*row)
