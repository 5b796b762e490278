"""The JSON endpoints that the browser components call."""
