"""Data set issues and their summaries."""
