"""From the evidence to every number that a verdict or the report uses."""
