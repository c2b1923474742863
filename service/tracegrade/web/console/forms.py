"""After a mistake in any form, shows its page again with the user's text and the error.

The page is rendered afresh and its form filled in, so neither a route nor a template has to do anything.
Patterns can read that HTML: the templates wrote every tag in it, and users' text is escaped.
"""

import re
from collections.abc import Collection, Mapping
from html import unescape
from urllib.parse import unquote, urlsplit

from fastapi import Request, Response
from fastapi.responses import HTMLResponse
from markupsafe import escape
from starlette.types import Message, Scope

from tracegrade.core.errors import BadInput
from tracegrade.web.console.filters import advice
from tracegrade.web.console.pages import PAGE_FIELD

Entered = Mapping[str, list[str]]  # by field

_FORM = re.compile(r"(<form\b[^>]*>)(.*?</form>)", re.DOTALL)
_CONTROL = re.compile(
    r"(<input\b[^>]*>)|(<textarea\b[^>]*>).*?</textarea>|(<select\b[^>]*>)(.*?</select>)", re.DOTALL
)
_INPUT = re.compile(r"<input\b[^>]*>")
_OPTION = re.compile(r"(<option\b[^>]*>)([^<]*)")
_DETAILS = re.compile(r"</?details\b")
_ATTRIBUTE = re.compile(r"""\s([\w-]+)(?:="([^"]*)")?""")
_NEVER_FILLED = ("hidden", "password", "file")
_CONNECTION_KEYS = ("type", "asgi", "http_version", "scheme", "server", "client")


class EditConflict(BadInput):
    """What the form edits has changed. Only `edited` fields keep the user's text; the rest show the change."""

    def __init__(self, message: str, edited: Collection[str]) -> None:
        super().__init__(message)
        self.edited = edited


async def show_form_again(request: Request, error: Exception, status: int, message: str) -> Response | None:
    """None if the request came from no form, or its page can no longer be shown."""
    posted = request.method == "POST"
    sent = await request.form() if posted else request.query_params
    entered = {name: [value for value in sent.getlist(name) if isinstance(value, str)] for name in sent}
    address = next(iter(entered.get(PAGE_FIELD, ())), request.headers.get("referer"))
    html = await _render(request, address) if address else None
    if not html or not (form := _sent_form(html, request, entered)):
        return None
    only = error.edited if isinstance(error, EditConflict) else None
    left = {name: list(values) for name, values in entered.items()}
    fields = _CONTROL.sub(lambda control: _filled(control, left, only), form[2])
    chose_file = any(getattr(value, "filename", None) for value in sent.values())
    again = " Choose the file again." if chose_file else ""
    alert = f'<p class="note bad" role="alert" tabindex="-1" autofocus>{advice(message)}.{again}</p>'
    return HTMLResponse(_opened(html[: form.start()]) + form[1] + alert + fields + html[form.end() :], status)


async def _render(request: Request, address: str) -> str | None:
    """One of our pages, as this user would get it. Only the address's path and query are used."""
    try:
        target = urlsplit(address)
    except ValueError:
        return None
    dropped = (b"referer", b"content-type", b"content-length")
    scope: Scope = {key: request.scope[key] for key in _CONNECTION_KEYS if key in request.scope} | {
        "method": "GET",
        "path": unquote(target.path) or "/",
        "raw_path": target.path.encode(),
        "query_string": target.query.encode(),
        "headers": [header for header in request.scope["headers"] if header[0] not in dropped],
    }
    if scope["path"].startswith(("/api/", "/static/")):
        return None
    messages: list[Message] = []

    async def receive() -> Message:
        return {"type": "http.request"}

    async def send(message: Message) -> None:
        messages.append(message)

    await request.app(scope, receive, send)
    start, *body = messages
    return b"".join(part["body"] for part in body).decode() if start["status"] == 200 else None


def _sent_form(html: str, request: Request, entered: Entered) -> re.Match[str] | None:
    """Of the forms that lead here, the one whose fields are most like those that were sent."""

    def leads_here(form: re.Match[str]) -> bool:
        tag = _attributes(form[1])
        actions = [tag.get("action") or request.scope["path"], *re.findall(r'formaction="([^"]*)"', form[2])]
        paths = {unquote(action.partition("?")[0]) for action in actions}
        methods = [tag.get("method", "get"), *re.findall(r'formmethod="(\w+)"', form[2])]
        return request.method.lower() in methods and request.scope["path"] in paths

    def likeness(form: re.Match[str]) -> tuple[int, int]:
        fields = list(map(_attributes, _INPUT.findall(form[2])))
        hidden = [field for field in fields if field.get("type") == "hidden"]
        alike = sum(1 if field["value"] in entered.get(field["name"], ()) else -1 for field in hidden)
        return alike, sum(field.get("name") in entered for field in fields)

    forms = [form for form in _FORM.finditer(html) if leads_here(form)]
    return max(forms, key=likeness, default=None)


def _filled(control: re.Match[str], entered: Entered, only: Collection[str] | None) -> str:
    field, textarea, select, options = control.groups()
    attributes = _attributes(field or textarea or select)
    name, kind = attributes.get("name", ""), attributes.get("type")
    values = entered.get(name, [])
    if kind in _NEVER_FILLED or (only is not None and name not in only):
        return control[0]
    if kind in ("checkbox", "radio"):
        return _with(field, "checked", "" if attributes.get("value", "on") in values else None)
    if not values:
        return control[0]
    if textarea:
        return f"{textarea}\n{escape(values[0])}</textarea>"  # a browser drops the first line break
    if field:
        return _with(field, "value", values.pop(0))  # boxes may share a name

    def chosen(option: re.Match[str]) -> str:
        value = _attributes(option[1]).get("value", unescape(option[2]).strip())
        return _with(option[1], "selected", "" if value in values else None) + option[2]

    return f"{select}{_OPTION.sub(chosen, options)}"


def _attributes(tag: str) -> dict[str, str]:
    return {name: unescape(value) for name, value in _ATTRIBUTE.findall(tag)}


def _with(tag: str, name: str, value: str | None) -> str:
    """The tag with this attribute, or without it for None."""
    others = _ATTRIBUTE.sub(lambda found: "" if found[1] == name else found[0], tag)
    return others if value is None else f'{others[:-1]} {name}="{escape(value)}">'


def _opened(before_form: str) -> str:
    """Unfolds each `details` that the form is in."""
    unclosed: list[int] = []
    for tag in _DETAILS.finditer(before_form):
        if tag[0].startswith("</"):
            unclosed.pop()
        else:
            unclosed.append(tag.end())
    for end in reversed(unclosed):
        before_form = f"{before_form[:end]} open{before_form[end:]}"
    return before_form
