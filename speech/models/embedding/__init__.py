"""A sentence embedding model, which finds passages in notes and ranks sentences for minutes."""
