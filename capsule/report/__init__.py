"""The report: figures, HTML and PDF, from the run folder alone."""
