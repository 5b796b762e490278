"""The Python side of the web app: the server, its JSON endpoints, and the widgets of the pages."""
