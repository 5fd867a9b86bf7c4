"""All that only stored runs of older formats need."""
