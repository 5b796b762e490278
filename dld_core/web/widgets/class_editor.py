"""The Classes tab: rename classes, merge them, and undo either."""

import streamlit as st

from dld_core.datasets.label_normalization import find_case_variants
from dld_core.project.database.classes import rename_class, restore_spelling
from dld_core.review.issues.dataset_issues import list_mergeable_classes
from dld_core.review.issues.summary import get_merged_spellings
from dld_core.review.snapshot import ReviewSnapshot
from dld_core.web.widgets.common import render_inline_action

MAX_MERGE_SUGGESTIONS = 20
MAX_LISTED_RENAMES = 200


def render_class_editor(snapshot: ReviewSnapshot) -> None:
    st.caption("Renaming a class to another class's name merges the two. Your folders stay as they are.")
    _render_rename_form(snapshot)
    _render_merge_suggestions(snapshot)
    _render_undo_buttons(snapshot)


def _render_rename_form(snapshot: ReviewSnapshot) -> None:
    class_names = snapshot.classes.names
    with st.container(horizontal=True, vertical_alignment="bottom"):
        old_name = st.selectbox("Class", class_names, width=260)
        new_name = st.selectbox(
            "New name",
            class_names,
            index=None,
            accept_new_options=True,
            placeholder="Type a name, or pick a class",
            width=260,
        )
        button_label = "Merge" if new_name in class_names else "Rename"
        if st.button(button_label, disabled=new_name in (None, "", old_name)) and old_name and new_name:
            rename_class(snapshot.project, old_name, new_name)
            st.rerun()


def _render_merge_suggestions(snapshot: ReviewSnapshot) -> None:
    candidates = [
        (target_name, merged_name, "differ only in case")
        for target_name, merged_name, *_ in find_case_variants(snapshot.classes.names)
    ]
    for target_name, merged_name in list_mergeable_classes(snapshot):
        candidates.append((target_name, merged_name, "look alike, and may be one class"))
    for target_name, merged_name, reason in candidates[:MAX_MERGE_SUGGESTIONS]:
        if render_inline_action(f"“{target_name}” and “{merged_name}” {reason}.", "Merge them"):
            rename_class(snapshot.project, merged_name, target_name)
            st.rerun()


def _render_undo_buttons(snapshot: ReviewSnapshot) -> None:
    for class_name, spellings in list(get_merged_spellings(snapshot).items())[:MAX_LISTED_RENAMES]:
        for spelling in spellings:
            if render_inline_action(f"“{spelling}” counts as “{class_name}”.", "Undo"):
                restore_spelling(snapshot.project, spelling)
                st.rerun()
