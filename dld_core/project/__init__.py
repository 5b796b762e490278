"""The project store: a SQLite database and folders of arrays. No other package writes SQL."""
