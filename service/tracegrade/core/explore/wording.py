"""How a query's counts read, in the terminal and the console alike."""


def seen_and_kept(seen: tuple[int, int] | None, kept: int, kept_is_exact: bool) -> str:
    if seen is None:
        seen_text = "unknown"
    else:
        seen_text = f"{seen[0]:,}" if seen[0] == seen[1] else f"between {seen[0]:,} and {seen[1]:,}"
    return f"Matching units seen: {seen_text}. Kept: {'' if kept_is_exact else 'at least '}{kept:,}."
