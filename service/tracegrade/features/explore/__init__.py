"""Finding kept verdicts, and labelling, saving or exporting what was found."""
