"""Gallery queries, similarity search and text search."""
