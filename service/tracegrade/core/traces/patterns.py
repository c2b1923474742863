"""Users' regular expressions. RE2 runs them, so time is linear in the text."""

from typing import Any

import re2

from tracegrade.core.traces.compiled import Compiled

OPTIONS = re2.Options()
OPTIONS.log_errors = False


def compile_re2(source: str) -> Any:
    """A pattern over UTF-8 bytes: the binding is much slower on str, whose offsets it must convert."""
    try:
        return re2.compile(source.encode(), OPTIONS)
    except re2.error as error:
        raise ValueError(
            f"not a valid pattern ({error.args[0].decode(errors='replace')}); "
            "patterns use RE2 syntax, which has no look-around or backreferences"
        ) from None


class Pattern(Compiled):
    source: str

    def __init__(self, source: object) -> None:
        if isinstance(source, bool) or not isinstance(source, str | int | float):
            raise ValueError("a pattern is text; put it in single quotes")
        super().__init__(str(source))
        self.regex = compile_re2(self.source)

    def search(self, text: str) -> bool:
        return self.regex.search(text.encode()) is not None

    def fullmatch(self, text: str) -> bool:
        return self.regex.fullmatch(text.encode()) is not None
