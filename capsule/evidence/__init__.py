"""The run folder: typed records of its files, and its manifest."""
