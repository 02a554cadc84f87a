"""scGPT: its files, its vocabulary and its binned values."""
