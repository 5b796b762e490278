"""DLD Curator's Streamlit entry point: navigation, HTTP routes and access control."""

import streamlit as st
from starlette.middleware import Middleware

from dld_core.web.server.access_control import AccessControlMiddleware
from dld_core.web.server.routes import build_routes
from dld_core.web.server.workspace import UI_ROOT
from dld_core.web.widgets.common import GUEST_PAGES, PAGES, display_errors, is_host


def main() -> None:
    st.set_page_config("DLD Curator", UI_ROOT / "assets" / "icon.svg", layout="wide")
    st.logo(str(UI_ROOT / "assets" / "logo.svg"))
    stylesheets = [path.read_text(encoding="utf-8") for path in sorted(UI_ROOT.glob("assets/styles/*.css"))]
    st.html(f"<style>{''.join(stylesheets)}</style>")
    page_names = PAGES if is_host() else GUEST_PAGES
    pages = [
        st.Page(f"pages/{name}.py", title=PAGES[name].title, icon=f":material/{PAGES[name].icon}:")
        for name in page_names
    ]
    with display_errors():
        st.navigation(pages, position="top").run()


app = st.App(main, routes=build_routes(), middleware=[Middleware(AccessControlMiddleware)])
