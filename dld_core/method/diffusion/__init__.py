"""Directional Label Diffusion: schedule, networks, training and sampling."""
