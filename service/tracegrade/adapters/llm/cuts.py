"""Refusing the reply to a prompt that the server cut to fit its context."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from msgspec.structs import replace

from tracegrade.adapters.llm.failures import Outage, Rejected
from tracegrade.adapters.llm.wire import Reply
from tracegrade.core.grading.judge_context import (
    SAME_COUNT,
    TokenCounts,
    cut_explanation,
    cut_prompt,
    is_far_too_few,
)
from tracegrade.core.grading.prices import summed

Request = dict[str, Any]
Send = Callable[[Request], Awaitable[Reply]]

_PADDING = "\n\n" + " ".join(map(str, range(100)))  # a hundred tokens or more


class Context(TokenCounts):
    """What is known of one model's context."""

    def __init__(self) -> None:
        super().__init__()
        self.outage: Outage | None = None  # that last ended a check
        self._proving = asyncio.Lock()
        self._waiting: list[int] = []  # their token counts

    async def check_in_turn(
        self, read: int, is_needed: Callable[[], bool], check: Callable[[], Awaitable[bool]]
    ) -> bool:
        """One at a time and the highest count first, since a check that passes vouches for the lower ones."""
        outage = self.outage
        self._waiting.append(read)
        try:
            while is_needed():
                async with self._proving:
                    # Without this, each would wait out its own deadline in turn.
                    if (since := self.outage) and since is not outage:
                        raise Outage(str(since), since.kind, since.retry_after)
                    if is_needed() and read == max(self._waiting):
                        return await check()
                await asyncio.sleep(0)  # a free lock does not yield
            return False
        finally:
            self._waiting.remove(read)


def refusal_if_deeply_cut(reply: Reply, prefix: str, rest: str) -> Reply | None:
    """What the token count alone shows, with no further call."""
    problem = cut_prompt(reply.usage, prefix, rest)
    return Reply(problem=problem, usage=reply.usage) if problem else None


async def send_whole(send: Send, request: Request, counts: Context, prefix: str, rest: str) -> Reply:
    """`prefix` and `rest` are the request's text. The reply's usage includes what it took to check it."""
    reply = await send(request)
    refusal = refusal_if_deeply_cut(reply, prefix, rest)
    # A count at a limit is checked first: a thrifty tokenizer or an unreported cache may give it by chance.
    if refusal and is_far_too_few(reply.usage, rest):
        return refusal
    read, size = reply.usage.input_tokens, len((prefix + rest).encode())
    usages = [reply.usage]

    async def counts_the_same(text: str) -> bool:
        *earlier, last = request["messages"]
        usages.append((await send(request | {"messages": [*earlier, last | {"content": text}]})).usage)
        counts.highest = max(counts.highest, usages[-1].input_tokens)
        return abs(usages[-1].input_tokens - read) <= SAME_COUNT

    async def check() -> bool:
        is_a_ceiling = await _is_a_ceiling(counts_the_same, request, counts, read, is_low=bool(refusal))
        if is_a_ceiling:
            counts.ceiling = read
        return is_a_ceiling

    def is_suspicious() -> bool:
        return bool(refusal) or counts.is_suspicious(read, size)

    def is_unheard_of() -> bool:
        return not is_suspicious() and counts.is_unheard_of(read, size)

    try:
        is_cut = await counts.check_in_turn(read, is_unheard_of, check)
        if len(usages) == 1 and is_suspicious():
            is_cut = await check()
    except Outage as failure:
        counts.outage = Outage(str(failure), failure.kind, failure.retry_after)  # holds no prompt
        counts.uncharged += usages
        raise
    if not is_cut:
        counts.add(read, size)
    usage = summed(*usages, *counts.uncharged)
    counts.uncharged.clear()
    if is_cut:
        return Reply(problem=cut_explanation(read, prefix + rest), usage=usage)
    return replace(reply, usage=usage)


async def _is_a_ceiling(
    counts_the_same: Callable[[str], Awaitable[bool]],
    request: Request,
    counts: TokenCounts,
    read: int,
    is_low: bool,
) -> bool:
    """Whether a longer prompt gets no higher count, from a server that does count."""
    text = request["messages"][-1].get("content")
    try:
        if not isinstance(text, str):
            return is_low
        if not await counts_the_same(text + _PADDING):
            return False
        if is_low:
            return True
        if not counts.has_other_than(read) and await counts_the_same("Say ready."):
            counts.placeholder = read
        return read != counts.placeholder
    except Rejected:  # a server that refuses a long prompt does not cut one
        return False
