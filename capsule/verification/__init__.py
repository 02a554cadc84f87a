"""`capsule verify` and `capsule report`: the cheap half again, from a run folder alone."""
