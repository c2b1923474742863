"""The two kinds of grader. Live traffic, backtests, regrading and offline runs all use these."""

import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import UNSET

from tracegrade.core.grading.fields import Field
from tracegrade.core.grading.prompt import REPLY_SCHEMA, Prompt, render_evidence, render_rubric
from tracegrade.core.grading.verdict import JudgeCall, Outcome, Verdict, Yields
from tracegrade.core.traces.model import Trace
from tracegrade.core.versions import content_version

DEFAULT_SEES = ("input", "output")
DEFAULT_MAX_TOKENS = 2048  # thinking counts against it
DEFAULT_MAX_INPUT_CHARS = 300_000

Check = Callable[[Trace], Verdict]


class Grader(ABC):
    yields: Yields = "pass_fail"
    is_judge = False  # it asks a model, so it sees only redacted traces and runs outside the pipeline
    model: str | None = None  # a judge's
    quotes_content = False  # its explanations may hold trace text, and must be redacted

    def __init__(self, name: str, spec: dict[str, Any], details: frozenset[str]) -> None:
        self.name = name
        self.spec = spec  # JSON that holds all that shapes a verdict; it is stored, and can be built again
        self.type: str = spec["type"]
        self.version = content_version(spec)
        self.details = details  # the trace fields that it reads, of those that are costly to parse

    @abstractmethod
    def prepare(self, trace: Trace) -> Verdict | Prompt:
        """The verdict, or what a judge must be asked to reach it."""


class CodeGrader(Grader):
    def __init__(
        self,
        name: str,
        spec: dict[str, Any],
        details: frozenset[str],
        check: Check,
        quotes_content: bool = False,
        yields: Yields = "pass_fail",
    ) -> None:
        super().__init__(name, spec, details)
        self.quotes_content = quotes_content
        self.yields = yields
        self._check = check

    def grade(self, trace: Trace) -> Verdict:
        try:
            return self._check(trace)
        except Exception as error:  # one odd trace must not stop its neighbours
            return Verdict("error", None, f"the grader raised {type(error).__name__}")

    prepare = grade


class JudgeGrader(Grader):
    """The parts of judging that need no network. `adapters.llm` makes the calls between them."""

    is_judge = True
    model: str

    def __init__(self, name: str, spec: dict[str, Any]) -> None:
        self.provider: str = spec["provider"]
        self.model = spec["model"]
        self.max_tokens: int = spec.get("max_tokens", DEFAULT_MAX_TOKENS)
        self.parameters: dict[str, Any] = spec.get("parameters", {})
        self.repeats: int = spec.get("samples", 1)
        self.threshold: float | None = spec.get("threshold")
        self._max_input_chars: int = spec.get("max_input_chars", DEFAULT_MAX_INPUT_CHARS)
        self._system = render_rubric(spec["instructions"], spec["rubric"])
        self._required = set(spec.get("sees", DEFAULT_SEES))
        self._fields = {
            shown: Field(spec.get("of", shown) if shown == "output" else shown)
            for shown in (*spec.get("sees", DEFAULT_SEES), *spec.get("also_sees", ()))
        }
        request = self.provider, self.model, self.max_tokens, self.parameters, REPLY_SCHEMA, self._system
        self._request_digest = hashlib.sha256(msgspec.json.encode(request, order="sorted"))
        super().__init__(name, spec, frozenset().union(*(field.details for field in self._fields.values())))

    def prepare(self, trace: Trace) -> Prompt | Verdict:
        """The prompt for a redacted trace, or the verdict itself when there is nothing to ask."""
        evidence = {}
        for shown, field in self._fields.items():
            value = field.read(trace)
            if isinstance(value, Verdict):
                if shown in self._required or field.root in trace.gaps:
                    return Verdict(verdict="unknown", explanation=value.explanation)
            elif field.root == "expected" or not _is_empty(value):
                evidence[shown] = value
            elif shown in self._required:
                return Verdict(verdict="unknown", explanation=f"{field.name} is empty")
        user = render_evidence(evidence)
        if len(user) > self._max_input_chars:
            return Verdict(
                verdict="error",
                explanation=f"the evidence is {len(user):,} characters long, over judge.max_input_chars "
                f"({self._max_input_chars:,}); nothing was cut or sent",
            )
        own_answer = trace.model is not None and _model_family(trace.model) == _model_family(self.model)
        return Prompt(self, self._system, user, own_answer)

    def call_key(self, prompt: Prompt) -> str:
        """Equal for equal requests, whatever the threshold and the number of repeats."""
        digest = self._request_digest.copy()
        digest.update(prompt.user.encode())
        return digest.hexdigest()[:32]

    def conclude(self, calls: Sequence[JudgeCall]) -> Verdict:
        """More than half of the calls must pass. Where the unknown ones could tip it, it is unknown."""
        votes = [self._vote(call) for call in calls]
        passed, undecided = votes.count("pass"), votes.count("unknown")
        decided = passed + votes.count("fail")
        verdict: Outcome
        if "error" in votes:
            verdict = "error"
        elif 2 * passed > len(votes):
            verdict = "pass"
        else:
            verdict = "unknown" if 2 * (passed + undecided) > len(votes) else "fail"
        speaker = votes.index(verdict if verdict in votes else "unknown")
        explanation = calls[speaker].explanation
        if verdict == "error" and len(calls) > 1:
            explanation = f"sample {speaker + 1} of {len(calls)}: {explanation}"
        scores = [call.score for call in calls if call.score is not None]
        return Verdict(
            verdict=verdict,
            score=sum(scores) / len(scores) if scores and verdict in ("pass", "fail") else None,
            explanation=explanation,
            judge_model=self.model,
            calls=tuple(calls),
            disagreement=len(set(votes) - {"error"}) > 1,
            votes=(passed, decided) if decided > 1 else None,
        )

    def _vote(self, call: JudgeCall) -> Outcome:
        if self.threshold is None or call.score is None:
            return call.verdict
        return "pass" if call.score >= self.threshold else "fail"


def _is_empty(value: Any) -> bool:
    return not value.strip() if isinstance(value, str) else value in (None, UNSET, [], {})


@lru_cache(maxsize=256)
def _model_family(model: str) -> str:
    """A model's name without the seller's prefix or a release date."""
    name = model.lower().rpartition("/")[2].rpartition("anthropic.")[2]
    return re.sub(r"([-@]\d{4}-?\d\d-?\d\d|-latest)?(-v\d+:\d+)?$", "", name)
