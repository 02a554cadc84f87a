"""Plans: their schema, their files and their locks."""
