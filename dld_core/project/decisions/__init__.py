"""The append-only decision log, and the labels derived from it."""
