"""A run's settings, which follow from its parts."""
