"""The panel that shows where labels and splits come from, and lets the user select another source."""

from dataclasses import replace
from pathlib import Path

import streamlit as st

from dld_core.base.files import compute_cache_key
from dld_core.datasets.records import DatasetConfig, LayoutOption
from dld_core.project.database.store import Project
from dld_core.project.importing import get_inferred_layout, has_decisions, make_dataset_config
from dld_core.web.widgets.common import escape_markdown, render_inline_action
from dld_core.web.widgets.dataset_import import (
    EDIT_LAYOUT_KEY,
    LABEL_FILE_SUFFIXES,
    get_pending_question,
    import_and_open_dataset,
)
from dld_core.web.widgets.path_input import render_path_input


def render_layout_panel(project: Project, config: DatasetConfig) -> None:
    with st.container(border=True):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(escape_markdown(get_inferred_layout(project).description), width="stretch")
            is_editing = st.toggle("Change", key=EDIT_LAYOUT_KEY)
        if is_editing:
            selected_config = _render_option_checkboxes(_render_source_selectors(project, config))
            if selected_config != config:
                _apply_config(project, selected_config)
            _render_label_file_input(project, config)
        _render_null_label_prompts(project, config)


def _render_source_selectors(project: Project, config: DatasetConfig) -> DatasetConfig:
    """Render a selector for each part of the layout that has alternatives. Return `config` with the selections."""
    layout = get_inferred_layout(project)
    options_by_title = {
        "Labels from": layout.label_options,
        "Splits from": layout.split_options,
        "Images named by": layout.path_column_options,
    }
    selectors = [(title, options) for title, options in options_by_title.items() if len(options) > 1]
    if not selectors:
        return config
    for column, (title, options) in zip(st.columns(len(selectors)), selectors, strict=True):
        selected = column.selectbox(title, options, format_func=_format_option, key=compute_cache_key(title, options))
        if selected != options[0]:  # the first option is the one in use
            config = config.with_choice(selected.choice)
    return config


def _format_option(option: LayoutOption) -> str:
    description = option.description[0].upper() + option.description[1:]
    return f"{description} ({option.summary})" if option.summary else description


def _render_option_checkboxes(config: DatasetConfig) -> DatasetConfig:
    """Render a checkbox for each optional field that is set. Return `config` without the unchecked ones."""
    labels_by_field = {
        "unlabelled": f"“{config.unlabelled}” means unlabelled",
        "several_labels": "Each combination of several labels is a class",
        "embeddings": f"Use the embeddings in {Path(config.embeddings).name}",
    }
    for field_name, label in labels_by_field.items():
        if getattr(config, field_name) and not st.checkbox(escape_markdown(label), value=True):
            config = replace(config, **{field_name: ""})
    return config


def _apply_config(project: Project, config: DatasetConfig) -> None:
    """Import again with `config`: immediately, or after a confirmation if that can invalidate decisions."""
    question = get_pending_question()
    if question and question.config == config:
        return
    if has_decisions(project):
        st.warning("Images whose label changes go back to review. Their decisions return if you change back.")
        if not st.button("Read it this way", type="primary"):
            return
    import_and_open_dataset(config, project.directory)


def _render_label_file_input(project: Project, config: DatasetConfig) -> None:
    typed_path = render_path_input("Or another label file", "other-labels", "", LABEL_FILE_SUFFIXES, config.path)
    if typed_path and st.button("Use this file"):
        labels_path = make_dataset_config(typed_path).path
        new_config = replace(config, labels=labels_path, labels_from="", label_column="", path_column="")
        import_and_open_dataset(new_config, project.directory)


def _render_null_label_prompts(project: Project, config: DatasetConfig) -> None:
    for label in project.state.suspected_null_labels:
        prompt = f"“{label}” is read as a class, but may mean that an image has no label."
        if render_inline_action(prompt, "It means unlabelled"):
            null_labels = f"{config.unlabelled},{label}" if config.unlabelled else label
            import_and_open_dataset(replace(config, unlabelled=null_labels), project.directory)
