"""Measures of what a model of video found, as functions of arrays. No I/O."""
