"""What a caller may do, and the roles that named tokens have."""

from enum import Flag, StrEnum, auto


class Right(Flag):
    NONE = 0
    INGEST = auto()
    READ = auto()
    LABEL = auto()  # draw samples, label them and settle differences
    RUN = auto()  # start, cancel and resume runs, and ask the gate
    CHANGE = auto()  # all other changes: cases, baselines, regrades, sign-offs, releases and erasure
    ALL = INGEST | READ | LABEL | RUN | CHANGE


class Role(StrEnum):
    INGEST = "ingest"
    READ = "read"
    LABEL = "label"
    CI = "ci"
    ADMIN = "admin"

    @property
    def rights(self) -> Right:
        return _RIGHTS[self]


_RIGHTS = {
    Role.INGEST: Right.INGEST,
    Role.READ: Right.READ,
    Role.LABEL: Right.READ | Right.LABEL,
    Role.CI: Right.INGEST | Right.READ | Right.RUN,  # a pipeline also posts evidence about its artifacts
    Role.ADMIN: Right.ALL,
}
