"""Getting a plan's files, and making sure that they are the right ones."""
