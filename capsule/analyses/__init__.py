"""One module a question. Each turns arms into held-out scores."""
