"""Where verdict events are sent."""
