"""What tracegrade decides, as plain functions and types. No I/O."""
