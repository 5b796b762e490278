"""Extractors, the two views and the feature cache."""
