"""What all pages share: rendering, redirects after a change, and paging."""

import re
from functools import partial
from typing import Annotated, Any
from urllib.parse import quote, unquote

import jinja2
import msgspec
from fastapi import Form, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from markupsafe import escape

from tracegrade.core.formats import sparkline
from tracegrade.features.monitoring.kinds import KINDS
from tracegrade.web.console import filters
from tracegrade.web.identity import NOBODY

PAGE_SIZE = 50
PAGE_AND_ONE = PAGE_SIZE + 1  # the extra row tells whether another page follows

Text = Annotated[str, Form()]

PAGE_FIELD = "_page"  # in each form that posts: the page that it is on

_POST_FORM = re.compile(r'<form\b[^>]*method="post".*?(?=</form>)', re.DOTALL)
_NOTICE = "tracegrade_notice"
_MAX_NOTICE_LENGTH = 300

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters.update(filters.FILTERS)
_templates.filters["sparkline"] = sparkline
_templates.tests["set"] = lambda value: value is not msgspec.UNSET
_templates.globals.update(
    link=filters.link, traces_link=filters.traces_link, KINDS=KINDS, PAGE_SIZE=PAGE_SIZE
)


def page(request: Request, template: str, status: int = 200, /, **context: Any) -> Response:
    notice = request.cookies.get(_NOTICE)
    given = {name: request.query_params.getlist(name) for name in request.query_params}
    here = partial(
        filters.link, request.scope["path"], **{name: list(filter(None, given[name])) for name in given}
    )
    html = _templates.get_template(f"{template}.html").render(
        context,
        user=getattr(request.state, "caller", NOBODY),
        has_login=request.app.state.identities.needs_token,
        here=here,
        query=request.query_params,
        judge_outages=getattr(request.state, "judge_outages", ()),
        notice=notice and unquote(notice),
    )
    own_page = f'<input type="hidden" name="{PAGE_FIELD}" value="{escape(here())}">'
    response = HTMLResponse(_POST_FORM.sub(lambda form: form[0] + own_page, html), status)
    if notice:
        response.delete_cookie(_NOTICE)
    return response


def is_https(request: Request) -> bool:
    """Behind a proxy that ends TLS, only the proxy and the browser know the scheme."""
    forwarded = request.headers.get("x-forwarded-proto", "").partition(",")[0].strip()
    return forwarded == "https" or request.headers.get("origin", "").startswith("https:")


def go(target: str, notice: str = "") -> Response:
    """Never to another site. The notice travels in a cookie, so that a link cannot put words in our mouth."""
    response = RedirectResponse(target if re.fullmatch(r"/(?![/\\])[!-~]*", target) else "/", 303)
    if notice:
        value = quote(notice[:_MAX_NOTICE_LENGTH], safe="")
        response.set_cookie(_NOTICE, value, max_age=30, httponly=True, samesite="strict")
    return response
