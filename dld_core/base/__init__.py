"""Utilities for every layer: errors, files, limits, progress, settings, threads and worker processes."""
