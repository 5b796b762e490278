"""A text input for a path on the server, with a file browser."""

import os
from pathlib import Path

import streamlit as st

from dld_core.base.files import compute_cache_key, expand_user_path
from dld_core.datasets.containers.directories import is_hidden
from dld_core.web.widgets.common import display_errors, escape_markdown

MAX_LISTED_ENTRIES = 300  # each entry is a button, and more make a rerun slow
BROWSER_WIDTH_PIXELS = 380


def render_path_input(
    label: str,
    key: str,
    placeholder: str,
    suffixes: tuple[str, ...],
    initial_path: str = "",
    allow_directories: bool = False,
) -> str:
    """Return the path that was typed or selected.

    The browser lists files that end in one of `suffixes`, and opens at `initial_path` while the input is empty.
    """
    input_column, button_column = st.columns([4, 1], vertical_alignment="bottom")
    path = normalize_typed_path(input_column.text_input(label, key=key, placeholder=placeholder))
    popover = button_column.popover("Browse", width="stretch", key=f"{key}-popover", on_change="rerun")
    if not popover.open:
        st.session_state.pop(f"{key}-directory", None)
        return path
    with popover, display_errors():
        location = st.session_state.get(f"{key}-directory") or expand_user_path(path or initial_path or "~")
        _render_file_browser(key, _find_existing_directory(location), suffixes, allow_directories)
    return path


def normalize_typed_path(text: str) -> str:
    """Strip whitespace, and the quotes that "Copy as path" adds on Windows."""
    return text.strip().strip('"')


def _find_existing_directory(path: Path) -> Path:
    """Return `path` if it is a directory, and otherwise its nearest existing ancestor."""
    path = path.resolve()
    return next(candidate for candidate in (path, *path.parents, Path.home()) if os.path.isdir(candidate))


def _render_file_browser(key: str, directory: Path, suffixes: tuple[str, ...], allow_directories: bool) -> None:
    def enter_directory(path: Path) -> None:
        st.session_state[f"{key}-directory"] = path

    def select_path(path: Path) -> None:
        st.session_state[key] = str(path)
        st.session_state[f"{key}-popover"] = False

    st.caption(_format_path(str(directory)))
    with st.container(
        horizontal=True, horizontal_alignment="distribute", vertical_alignment="center", width=BROWSER_WIDTH_PIXELS
    ):
        st.button(
            "Up one folder",
            key=f"{key}-parent",
            icon=":material/arrow_upward:",
            on_click=enter_directory,
            args=[directory.parent],
            type="tertiary",
        )
        if allow_directories:
            st.button("Choose this folder", key=f"{key}-select", on_click=select_path, args=[directory], type="primary")

    entries = _list_entries(directory, suffixes)
    with st.container(height=260, width=BROWSER_WIDTH_PIXELS, border=False, gap=None):
        for entry in entries[:MAX_LISTED_ENTRIES]:
            st.button(
                _format_path(entry.name),
                key=f"{key}-{compute_cache_key(entry.path)}",
                icon=":material/folder:" if entry.is_dir() else ":material/description:",
                on_click=enter_directory if entry.is_dir() else select_path,
                args=[Path(entry.path)],
                type="tertiary",
            )
        if not entries:
            st.caption("No folders here, and no files to choose.")
        elif len(entries) > MAX_LISTED_ENTRIES:
            st.caption(f"And {len(entries) - MAX_LISTED_ENTRIES:,} more. Type the path to reach them.")


def _list_entries(directory: Path, suffixes: tuple[str, ...]) -> list[os.DirEntry[str]]:
    """Return the visible subdirectories, then the files with one of `suffixes`, each sorted by name."""
    entries = [
        entry
        for entry in os.scandir(directory)
        if not is_hidden(entry.name) and (entry.is_dir() or entry.name.lower().endswith(suffixes))
    ]
    return sorted(entries, key=lambda entry: (not entry.is_dir(), entry.name.casefold(), entry.name))


def _format_path(path: str) -> str:
    """Escape Markdown, and replace the surrogates of an undecodable file name, which cannot be sent as UTF-8."""
    return escape_markdown(path.encode(errors="replace").decode())
