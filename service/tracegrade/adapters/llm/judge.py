"""Asking a judge model for its answers. Prompts are made from traces that are already redacted."""

import asyncio
import logging
from collections.abc import Sequence
from functools import partial
from time import monotonic
from typing import Any, Self

from prometheus_client import Counter

from tracegrade.adapters.llm.cuts import send_whole
from tracegrade.adapters.llm.endpoint import shared_endpoint
from tracegrade.adapters.llm.failures import Outage, Rejected
from tracegrade.adapters.llm.providers import Provider, connect
from tracegrade.adapters.llm.wire import CUT_OFF, OFF_SCHEMA, Reply, with_longer_reply, without_schema
from tracegrade.core.config.judge import JudgeConfig
from tracegrade.core.grading.grader import JudgeGrader
from tracegrade.core.grading.judge_reply import read_reply
from tracegrade.core.grading.judge_settings import JudgeSettings
from tracegrade.core.grading.judge_spec import JudgeSpec
from tracegrade.core.grading.prices import Price, Rates, listed_price, summed
from tracegrade.core.grading.prompt import PROBE_RUBRIC, Prompt
from tracegrade.core.grading.verdict import JudgeCall
from tracegrade.core.traces.model import Trace

logger = logging.getLogger(__name__)

TOKENS = Counter("tracegrade_judge_tokens", "Tokens that judge calls used.", ["model", "direction"])
OWN_ANSWERS = Counter(
    "tracegrade_judge_own_answers", "Calls in which the judge graded its own model's answer.", ["grader"]
)

_SELLERS = {"anthropic": "anthropic", "bedrock": "aws", "vertex": "google"}
_DIAGNOSIS_LASTS = 30.0
_PROBE_SECONDS = 15.0
_NO_SCHEMA = (
    "the server refuses structured output for this model, so only the prompt asks for JSON; choose a model "
    "that has it, or on Vertex allow structured_outputs in constraints/vertexai.allowedPartnerModelFeatures"
)


def price_of(config: JudgeConfig, model: str) -> Price | None:
    if own := config.prices.get(model):
        return Price([Rates(own.input, own.output, own.input, own.input)])
    return listed_price(model, _SELLERS.get(config.provider))


class Judge:
    """Deadlines are in seconds from now, and cover waiting, retries and the call itself."""

    def __init__(self, config: JudgeConfig) -> None:
        self.config = config
        self._connection: Provider | None = None
        self._diagnoses: dict[str, tuple[float, asyncio.Task[Outage | None]]] = {}
        self._warned: set[str] = set()
        self._opened_at = monotonic()

    async def __aenter__(self) -> Self:
        self._endpoint = shared_endpoint(self.config)
        return self

    async def __aexit__(self, *exception: object) -> None:
        for _, diagnosis in self._diagnoses.values():
            diagnosis.cancel()
        if self._connection:
            await self._connection.close()

    @property
    def capacity(self) -> int:
        """Calls that the limiter allows at once, for now."""
        return self._endpoint.limiter.limit

    @property
    def paused_for(self) -> float:
        """Seconds until the configured model takes calls again."""
        return self._endpoint.breakers[self.config.model].wait

    def conditions(self, since: float) -> dict[str, Outage | None]:
        """Of the models that this process called after `since`: the outage, or None for one that replies."""
        return {
            model: breaker.cause if breaker.is_out(since) else None
            for model, breaker in self._endpoint.breakers.items()
            if breaker.is_out(since) or breaker.replied_at >= since
        }

    async def call(
        self, prompt: Prompt, *, share: str = "offline", deadline: float | None = None
    ) -> JudgeCall:
        """Raises Outage when it is worth trying later; an `error` that is returned is final."""
        grader = prompt.grader
        if prompt.own_answer:
            self._warn_of_own_answer(grader)
        try:
            return self.read(prompt, await self._ask(prompt, share, deadline or self.config.deadline))
        except Rejected as rejection:
            if not rejection.error.is_filtered and (outage := await self._diagnose(grader)):
                self._endpoint.breakers[grader.model].failed(outage)
                raise Outage(str(outage), outage.kind, outage.retry_after) from None
            return JudgeCall(
                verdict="error", explanation=rejection.explanation(prompt.system + prompt.user), cost_usd=0.0
            )

    def read(self, prompt: Prompt, reply: Reply, discount: float = 0.0) -> JudgeCall:
        """A reply's verdict and cost. `discount` is the part of the list price that is not charged."""
        grader = prompt.grader
        if reply.problem:
            call = JudgeCall(verdict="error", explanation=reply.problem)
        else:
            call = read_reply(reply.text, prompt.user, grader.choices)
        call.input_tokens, call.output_tokens = reply.usage.input_tokens, reply.usage.output_tokens
        # A server that reports no usage has not said that the call was free.
        if (call.input_tokens or call.output_tokens) and (price := price_of(self.config, grader.model)):
            call.cost_usd = price.of(reply.usage) * (1 - discount)
        TOKENS.labels(grader.model, "input").inc(call.input_tokens)
        TOKENS.labels(grader.model, "output").inc(call.output_tokens)
        return call

    async def probe(self, model: str | None = None) -> None:
        """Raises Outage unless the model gives a readable verdict on a tiny request."""
        grader = _probe_grader(self.config.grader_settings(redaction={}), model)
        call = self.read(_probe_prompt(grader), await self._send_probe(grader))
        if call.verdict == "error":
            message = f"{grader.model} gave no verdict on a test request: {call.explanation}"
            raise Outage(f"{message}; check that its server enforces structured output", "misconfigured")

    async def is_answering(self, model: str) -> bool:
        """Whether it takes a tiny request now. A new judge gets a trial call, however others' calls have fared."""
        deadline = min(self.config.deadline, _PROBE_SECONDS)
        async with Judge(self.config) as judge:
            try:
                await judge.complete(model, [{"role": "user", "content": "Say OK."}], deadline=deadline)
            except Outage:
                return False
        return True

    async def complete(
        self,
        model: str,
        messages: Sequence[dict[str, Any]],
        system: str | None = None,
        deadline: float | None = None,
        tools: Sequence[dict[str, Any]] = (),
    ) -> Reply:
        """A plain reply from a model on the judge's server. Raises Outage; any other failure is its `problem`."""
        request: dict[str, Any] = {"model": model, "messages": list(messages)}
        if tools:
            request["tools"] = list(tools)
        if self.config.provider == "openai":
            request["max_completion_tokens"] = self.config.max_tokens
            request["messages"][:0] = [{"role": "system", "content": system}] if system else []
        else:
            request |= {"max_tokens": self.config.max_tokens} | ({"system": system} if system else {})
        texts = [content for message in messages if isinstance(content := message.get("content"), str)]
        send = partial(self._send, model=model, share="offline", deadline=deadline or self.config.deadline)
        counts = self._endpoint.token_counts[model]
        try:
            return await send_whole(send, request, counts, system or "", "\n".join(texts))
        except Rejected as rejection:
            return Reply(problem=str(rejection))

    def _provider(self) -> Provider:
        self._connection = self._connection or connect(self.config)
        return self._connection

    async def _send(self, request: dict[str, Any], model: str, share: str, deadline: float) -> Reply:
        timeout = self.config.timeout
        # A first reply can take minutes, while the server compiles the schema or loads the model.
        if "timeout" not in self.config.model_fields_set and not self._endpoint.breakers[model].has_replied:
            timeout = max(timeout, deadline)
        return await self._endpoint.send(
            self._provider(), request, model, share, timeout, deadline, self._opened_at
        )

    async def _ask(self, prompt: Prompt, share: str, deadline: float) -> Reply:
        grader = prompt.grader
        if grader.provider != self.config.provider:
            raise Outage(
                f"version {grader.version} of {grader.name} is judged by provider {grader.provider}, "
                f"but judge.provider is {self.config.provider}",
                "misconfigured",
            )
        give_up_at = monotonic() + deadline
        request = self._provider().grading_request(grader, prompt)
        reply = await self._send_for_grading(request, prompt, share, deadline)
        if reply.problem == CUT_OFF and (longer := with_longer_reply(request)) != request:
            request = longer
        elif reply.problem != OFF_SCHEMA:  # the provider's advice for that one is to resend
            return reply
        try:
            again = await self._send_for_grading(request, prompt, share, give_up_at - monotonic())
        except (Outage, Rejected):
            return reply
        return Reply(again.text, again.problem, summed(reply.usage, again.usage))

    async def _send_for_grading(
        self, request: dict[str, Any], prompt: Prompt, share: str, deadline: float
    ) -> Reply:
        """With the reply's schema, unless the server refuses one for this model."""
        model, refusing = prompt.grader.model, self._endpoint.refusing_schemas
        send = partial(self._send, model=model, share=share, deadline=deadline)
        counts = self._endpoint.token_counts[model]
        if model not in refusing:
            try:
                return await send_whole(send, request, counts, prompt.system, prompt.user)
            except Rejected as rejection:
                if not rejection.error.is_about_the_schema:
                    raise
        reply = await send_whole(send, without_schema(request), counts, prompt.system, prompt.user)
        if model not in refusing:  # only now is it certain that the schema was the trouble
            refusing.add(model)
            logger.warning(_NO_SCHEMA, extra={"judge_model": model})
        return reply

    async def _send_probe(self, grader: JudgeGrader) -> Reply:
        """The probe holds no trace, so the server may be quoted."""
        config = self.config
        deadline = config.timeout if "timeout" in config.model_fields_set else config.deadline
        try:
            return await self._ask(_probe_prompt(grader), "probe", min(deadline, config.deadline))
        except Rejected as rejection:
            raise Outage(f"{rejection}: {rejection.error.message}", "misconfigured") from None
        except Outage as outage:
            words = f"; it said: {outage.server_message}" if outage.server_message else ""
            raise Outage(f"{outage}{words}", outage.kind, outage.retry_after) from None

    async def _diagnose(self, grader: JudgeGrader) -> Outage | None:
        """An empty account or a bad parameter looks like one bad request. A probe tells them apart."""

        async def diagnose() -> Outage | None:
            try:
                await self._send_probe(_probe_grader(grader.settings))
            except Outage as outage:
                return outage
            return None

        expires_at, diagnosis = self._diagnoses.get(grader.version, (0.0, None))
        if diagnosis is None or expires_at < monotonic():
            diagnosis = asyncio.create_task(diagnose())
            self._diagnoses[grader.version] = monotonic() + _DIAGNOSIS_LASTS, diagnosis
        return await asyncio.shield(diagnosis)

    def _warn_of_own_answer(self, grader: JudgeGrader) -> None:
        OWN_ANSWERS.labels(grader.name).inc()
        if grader.name not in self._warned:
            self._warned.add(grader.name)
            logger.warning(
                "the judge model wrote the answers it is grading, and models favour their own answers",
                extra={"grader": grader.name, "judge_model": grader.model},
            )


def _probe_prompt(grader: JudgeGrader) -> Prompt:
    prompt = grader.prepare(Trace(trace_id="probe", output="ready"))
    assert isinstance(prompt, Prompt)
    return prompt


def _probe_grader(settings: JudgeSettings, model: str | None = None) -> JudgeGrader:
    spec = JudgeSpec.model_validate(
        {"type": "judge", "rubric": PROBE_RUBRIC, "sees": "output", "model": model}
    )
    return spec.build("probe", settings.model_copy(update={"max_input_chars": 1000}))
