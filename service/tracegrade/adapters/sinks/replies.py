"""Tells a sink's own refusal from that of a server in front of it."""

_FROM_GO = b"Client sent an HTTP request to an HTTPS server"


def is_misdirected(status: int, content_type: str, answer: bytes) -> bool:
    """The wrong scheme or host gets a 400 whatever is sent, so that one says nothing of the verdicts.

    Proxies answer with a web page, and Go's servers, the Collector among them, with a line of text.
    """
    return status == 400 and (content_type == "text/html" or answer.startswith(_FROM_GO))
