"""Worlds and their renderers. No I/O."""
