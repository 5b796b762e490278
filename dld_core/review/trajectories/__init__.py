"""The data behind the trajectory map."""
