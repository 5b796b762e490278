"""Loads the exports with their real readers, which are too heavy for CI. docs/formats.md has the command."""
