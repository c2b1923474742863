"""Is tracegrade keeping up, and what does it cost?"""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from dashboards.parts import board, graph, metric, of_series, stored_rate, traces_link


def _rate(name: str, *matchers: str, by: str = "") -> str:
    """Of a counter that each process keeps for itself."""
    return f"sum by ({by}) (rate({metric(name, *matchers)}[$__rate_interval]))"


def _highest(name: str) -> str:
    return f"max({metric(name)})"


def dashboard() -> Dashboard:
    calls = _rate("judge_call_seconds_bucket", by="le")
    panels = [
        graph(
            "From seen to graded",
            "Traces closed; then, for each grader, units that matched, were sampled, and passed or failed.",
            "ops",
            {
                "traces": _rate("traces_total"),
                "seen": stored_rate("units_seen_total"),
                "sampled": stored_rate("units_sampled_total"),
                "graded": stored_rate("verdicts_total", 'verdict=~"pass|fail"'),
            },
        ),
        graph(
            "How traces closed",
            "unfinished, too_old, too_large, damaged and evicted traces get unknown verdicts.",
            "ops",
            {"{{closed}}": _rate("traces_total", by="closed")},
        ),
        graph(
            "Kafka lag",
            "Records not yet read.",
            "short",
            {"{{topic}}": f"sum by (topic) (max by (topic, partition) ({metric('consumer_lag_records')}))"},
            span=8,
        ),
        graph(
            "Clock lag",
            "How far the slowest partition is behind.",
            "s",
            {"lag": _highest("clock_lag_seconds")},
            span=8,
        ),
        graph(
            "Assembly buffer",
            "In the fullest process. At the limit, traces are evicted.",
            "bytes",
            {"used": _highest("buffer_bytes"), "limit": _highest("buffer_limit_bytes")},
            span=8,
        ),
        graph(
            "Queue length",
            "Jobs that await a judge.",
            "short",
            {"jobs": _highest("judge_queue_jobs")},
            span=8,
        ),
        graph(
            "Queue age",
            "The wait of the oldest live job.",
            "s",
            {"age": _highest("judge_queue_age_seconds")},
            span=8,
        ),
        graph(
            "Judge latency",
            "Of one call.",
            "s",
            {f"p{percent}": f"histogram_quantile(0.{percent}, {calls})" for percent in (50, 95, 99)},
            span=8,
        ),
        graph(
            "Judge calls by outcome",
            "Anything but answered is an error.",
            "reqps",
            {"{{outcome}}": _rate("judge_attempts_total", by="outcome")},
        ),
        graph(
            "Input problems",
            "Unreadable records, spans that came after their trace closed, and records that lack a key.",
            "ops",
            {
                name.replace("_", " "): _rate(f"{name}_total")
                for name in ("dead_letters", "late_spans", "unkeyed_records")
            },
        ),
        graph(
            "Judge spend",
            "Since midnight UTC.",
            "currencyUSD",
            {"spent": _highest("judge_spend_usd"), "budget": _highest("judge_budget_usd")},
        ),
        graph(
            "Budget factor",
            "What the budget multiplies sampling rates by.",
            "percentunit",
            {"{{monitor}}": f"max by (monitor) ({metric('budget_factor')})"},
        ).data_links([traces_link(of_series("monitor=", "monitor"))]),
        graph(
            "Spend by grader",
            "Dollars an hour, for live traffic, regrades and runs.",
            "currencyUSD",
            {"{{grader}}": stored_rate("grader_spend_usd_total", by="grader") + " * 3600"},
            span=24,
        ).data_links([traces_link(of_series("grader=", "grader"))]),
    ]
    return board("Pipeline", "6h", [panel.min(0) for panel in panels])
