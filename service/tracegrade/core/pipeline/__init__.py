"""Assembly, sampling and the step function. No I/O."""
