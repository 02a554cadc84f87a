"""The few operations that differ between devices."""
