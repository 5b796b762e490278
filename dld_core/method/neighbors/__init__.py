"""Nearest neighbor search, and the votes and statistics derived from it."""
