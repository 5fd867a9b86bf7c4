"""Configs, run folders, launching and reports."""
