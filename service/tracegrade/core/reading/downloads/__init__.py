"""What trace stores let people download, turned back into OTLP so that one reader serves both."""
