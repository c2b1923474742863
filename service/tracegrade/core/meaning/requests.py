"""The random sample of what a monitor's users ask, from which topics are learned."""

from msgspec import Struct


class Request(Struct, kw_only=True, gc=False):
    """Content: `text` is redacted and clipped, and the keys are pseudonyms."""

    monitor: str
    unit_id: str
    trace_id: str
    time: float
    user_key: str | None
    session_key: str | None
    text: str
    weight: float  # how many units of the traffic it stands for
    draw: float  # uniform, so that the lowest draws are a random sample
    passed: dict[str, bool]  # by code grader, where it decided

    @property
    def person(self) -> str | None:
        return self.user_key or self.session_key
