"""The project's SQLite database and its tables."""
