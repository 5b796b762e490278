"""The HTTP server: launcher, routes, access control and per-project state."""
