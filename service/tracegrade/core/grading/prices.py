"""What tokens cost, from the prices bundled with genai-prices."""

from functools import lru_cache
from typing import NamedTuple


class Usage(NamedTuple):
    input_tokens: int = 0  # all of them, cached or not
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    calls: tuple["Usage", ...] = ()  # if it is a sum; each call's own length decides its price tier


def summed(*calls: Usage) -> Usage:
    if len(calls) == 1:
        return calls[0]
    *counts, _ = zip(*calls, strict=True)
    return Usage._make((*map(sum, counts), calls))


class Rates(NamedTuple):
    """Dollars for a million tokens, in prompts longer than `above` tokens."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    above: int = -1


class Price(NamedTuple):
    tiers: list[Rates]  # the longest prompts first

    def of(self, usage: Usage) -> float:
        if usage.calls:
            return sum(map(self.of, usage.calls))
        rates = next((tier for tier in self.tiers if usage.input_tokens > tier.above), self.tiers[-1])
        uncached = max(0, usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens)
        return (
            uncached * rates.input
            + usage.output_tokens * rates.output
            + usage.cache_read_tokens * rates.cache_read
            + usage.cache_write_tokens * rates.cache_write
        ) / 1e6


@lru_cache(maxsize=1024)
def listed_price(model: str, seller: str | None = None) -> Price | None:
    """Looked up once for each model: genai-prices takes 0.2 ms to price a call."""
    import genai_prices
    from genai_prices.types import TieredPrices

    try:
        listed = genai_prices.calc_price(genai_prices.Usage(), model, provider_id=seller).model_price
    except LookupError:
        return None
    prices = (
        listed.input_mtok,
        listed.output_mtok,
        listed.cache_read_mtok or listed.input_mtok,
        listed.cache_write_mtok or listed.input_mtok,
    )

    def rates(above: int) -> Rates:
        per_million = []
        for price in prices:
            if isinstance(price, TieredPrices):
                price = next((tier.price for tier in price.tiers[::-1] if tier.start <= above), price.base)
            per_million.append(float(price or 0))
        return Rates._make((*per_million, above))

    starts = {tier.start for price in prices if isinstance(price, TieredPrices) for tier in price.tiers}
    return Price([rates(above) for above in sorted({-1, *starts}, reverse=True)])
