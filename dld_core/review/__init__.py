"""Decisions joined with suggestions: what review and export work from. It loads no torch."""
