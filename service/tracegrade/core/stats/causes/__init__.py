"""Which part of the traffic explains a change."""
