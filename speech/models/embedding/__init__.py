"""A sentence embedding model, which finds passages in notes."""
