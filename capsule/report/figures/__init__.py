"""One module a figure. They are numbered as in the PD-FM-BENCH protocol."""
