"""Model API clients, with their limiter and breaker."""
