"""Formats with a fixed specification: annotation tools, benchmark data sets and embeddings."""
