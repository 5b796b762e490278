"""The review queue: ranking, recording decisions and their history."""
