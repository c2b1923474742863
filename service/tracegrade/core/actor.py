"""Who is doing something. The command, the API and the console all decide it here."""

from typing import Literal

from msgspec import Struct

MAX_NAME_LENGTH = 200


class Actor(Struct, frozen=True):
    """`origin` says how far the name can be believed.

    - `vouched`: a trusted proxy gave it, or it is the name of their token.
    - `typed`: the person gave it, with `--by`, in a request or when logging in.
    - `role`: nobody gave one, and it names what they hold, such as `admin token`.
    """

    name: str
    origin: Literal["vouched", "typed", "role"] = "typed"

    @property
    def is_named(self) -> bool:
        return self.origin != "role" and bool(self.name.strip())

    def or_typed(self, name: str | None) -> "Actor":
        """A name typed into one request counts only if the caller has none already."""
        name = (name or "").strip()
        return Actor(name) if name and not self.is_named else self
