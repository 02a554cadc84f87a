"""Clauses, outcomes, and the pytest plugin that runs the verdict tests."""
