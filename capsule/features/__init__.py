"""The arms: each turns a cohort into features a donor, without labels."""
