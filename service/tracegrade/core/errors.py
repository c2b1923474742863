"""Errors that are the user's to fix. The command line prints them without a traceback."""


class BadInput(Exception):
    """Input or configuration that cannot be used. The message names the cause and quotes no trace content."""


class TooLarge(BadInput):
    """Input past a stated limit."""


class NotFound(BadInput):
    """A name or id that matches nothing."""


class Unavailable(Exception):
    """A dependency cannot be reached. The message says which, and what to check."""
