"""The arrays that a run stores on disk."""
