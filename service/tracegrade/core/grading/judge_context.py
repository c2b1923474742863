"""Whether a server read all of a prompt. Some drop what does not fit their context, and answer as usual.

The only sign is the count of input tokens. The model's tokenizer is unknown, so the count is compared with the
fewest tokens that any common tokenizer makes of the text. That shows a deep cut. A mild one shows as a count
that is the highest yet, or low for its text, and the server is then asked whether it can count any higher.
"""

import re

from tracegrade.core.grading.prices import Usage

CONTEXT_SETTINGS = (
    "raise the server's context length (OLLAMA_CONTEXT_LENGTH or num_ctx in Ollama, --ctx-size in llama.cpp, "
    "--max-model-len in vLLM), or show the judge less"
)

# Tokenizers cut text at words, numbers and punctuation before they merge it, so each piece is a token or more.
_IDEOGRAPHS = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"  # with kana and hangul
_PIECE = re.compile(
    rf"[{_IDEOGRAPHS}]{{1,2}}|[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]{{1,6}}|[\u0900-\u0dff]{{1,8}}"
    rf"|\d{{1,3}}|[^\W\d_{_IDEOGRAPHS}]{{1,12}}|[^\w\s]+"
)
_SMALLEST_CONTEXT = 256  # a lower count is a placeholder, or what was left after a cache hit
_MARGIN, _MARGIN_AT_A_LIMIT = 0.65, 0.9
_LOWEST_CHARS_A_PIECE = 4  # some gateways do not count, but report a quarter of the length
_BYTES_A_TOKEN_IF_HALVED = 7  # for each token that was read; a whole prompt usually has about 4
_SMALLEST_CEILING = 1023
SAME_COUNT = 8  # tokens; a server may cut at the edge of a word
_UNUSUAL = 1.03  # times the most bytes for a token that a whole prompt has had


class TokenCounts:
    """What one model's server reported for the prompts that it is taken to have read whole."""

    def __init__(self) -> None:
        self._counts: set[int] = set()  # the first two
        self.highest = 0  # of all counts, those of checks too
        self.ceiling: int | None = None  # the count of the last prompt that a check showed to be cut
        self._most_bytes_a_token = 0.0
        self.placeholder: int | None = None  # what a gateway that does not count reports for every prompt
        # Of replies that an outage left unconfirmed. The next reply bears it.
        self.uncharged: list[Usage] = []

    def is_suspicious(self, read: int, size: int) -> bool:
        """Whether the count sits at a likely limit, or at one that was found."""
        is_at_the_ceiling = self.ceiling is not None and abs(read - self.ceiling) <= SAME_COUNT
        return self._may_be_a_limit(read, size) and (is_at_the_ceiling or _is_a_limit(read))

    def is_unheard_of(self, read: int, size: int) -> bool:
        """Whether it is the highest count yet, as any limit would be, or low for `size` bytes, as half of one."""
        is_low = size > _UNUSUAL * self._most_bytes_a_token * read
        return self._may_be_a_limit(read, size) and (is_low or read >= self.highest - SAME_COUNT)

    def _may_be_a_limit(self, read: int, size: int) -> bool:
        return _SMALLEST_CEILING <= read <= size and read != self.placeholder

    def has_other_than(self, read: int) -> bool:
        return bool(self._counts - {read})

    def add(self, read: int, size: int) -> None:
        if read and len(self._counts) < 2:
            self._counts.add(read)
        if read >= _SMALLEST_CONTEXT:
            self.highest = max(self.highest, read)
            self._most_bytes_a_token = max(self._most_bytes_a_token, size / read)


def cut_prompt(usage: Usage, prefix: str, rest: str) -> str | None:
    """Why the reply cannot count, if the prompt was cut. A server may cache `prefix` and not report it."""
    read = usage.input_tokens
    if read < _SMALLEST_CONTEXT:
        return None
    if _is_a_limit(read) and read < _MARGIN_AT_A_LIMIT * _pieces(prefix + rest):
        return cut_explanation(read, prefix + rest)
    if _is_half_a_context(read) and len((prefix + rest).encode()) > _BYTES_A_TOKEN_IF_HALVED * read:
        return cut_explanation(read, prefix + rest)
    return cut_explanation(read, prefix + rest) if is_far_too_few(usage, rest) else None


def is_far_too_few(usage: Usage, text: str) -> bool:
    """Whether no tokenizer would make so few tokens of the text."""
    # Some gateways leave cached tokens out of the total, and nothing in a reply says which do.
    at_most = usage.input_tokens + usage.cache_read_tokens + usage.cache_write_tokens
    return at_most < _MARGIN * len(text) / _LOWEST_CHARS_A_PIECE and at_most < _MARGIN * _pieces(text)


def _is_a_limit(tokens: int) -> bool:
    """Contexts are multiples of 1,024. Ollama keeps all of one, or half of it and a few tokens."""
    return (tokens + 1) % 512 <= 5


def _is_half_a_context(tokens: int) -> bool:
    """A few tokens over a power of two. That is so rare by chance that a rough measure of length will do."""
    return tokens > 2048 and 1 <= tokens - 2 ** (tokens.bit_length() - 1) <= 4


def _pieces(text: str) -> int:
    return _PIECE.subn("", text)[1]


def cut_explanation(read: int, prompt: str) -> str:
    return f"the server cut the prompt: it read {read:,} tokens of {len(prompt):,} characters; {CONTEXT_SETTINGS}"
