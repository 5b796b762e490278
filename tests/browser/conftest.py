from tests.support.browser import open_screen, open_url, server, shared_server

__all__ = ["open_screen", "open_url", "server", "shared_server"]
