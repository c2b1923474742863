"""What a span did, from the name of its operation. The conventions list a few names, and emitters add their own."""

import re
from functools import lru_cache

UNSTATED = "unstated"  # some step. Another dialect on the span may say which.
PERHAPS_LLM = "perhaps llm"  # it only names a model, as the cache and database spans of a gateway do

# The first row that shares a word with the name decides.
_KINDS_BY_WORD: tuple[tuple[str | None, str], ...] = (
    ("guardrail", "guardrail guardrails guard moderation moderations amoderation moderate shield"),
    ("evaluator", "evaluate evaluation evaluator eval scorer judge"),
    ("embedding", "embed embedding embeddings aembedding embedder"),
    ("reranker", "rerank arerank reranker reranking"),
    ("retriever", "retrieval retrieve retriever"),
    (None, "vectordb image images audio speech aspeech stt tts transcription atranscription"),
    (None, "setup list count schedule cache db database memory"),
    ("tool", "tool function"),
    ("agent", "agent"),
    ("chain", "chain workflow framework task step loop cycle graph flow turn session handoff"),
    ("llm", "chat completion completions acompletion responses aresponses llm inference generation"),
    ("llm", "generate agenerate converse messages"),
)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


def words(name: str) -> list[str]:
    """Of a name in any style: `a.b`, `a_b`, `aB`."""
    return [word.lower() for word in _WORD.findall(name[:200])]


@lru_cache(maxsize=1024)
def operation_kind(operation: str) -> str | None:
    if operation == "create_agent":
        return None
    found = set(words(operation))
    return next((kind for kind, known in _KINDS_BY_WORD if not found.isdisjoint(known.split())), UNSTATED)
