"""Our encoders and losses as plain flax modules, for a trainer of the user's own."""
