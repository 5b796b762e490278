"""Widgets for the settings of a run."""

from dataclasses import Field, fields
from typing import Any

import streamlit as st

from dld_core.base.files import compute_cache_key
from dld_core.base.settings import Settings
from dld_core.review.issues.summary import format_setting_name
from dld_core.web.server import torch_worker
from dld_core.web.widgets.common import escape_markdown, rerun_when_done

COLUMN_COUNT = 4


def render_settings_form(defaults: Settings, *groups: str) -> Settings:
    """Render a widget for each setting in `groups`, and return `defaults` with the entered values.

    The widgets reset when `defaults` changes.
    """
    key_prefix = compute_cache_key(defaults.to_dict())
    settings = [setting for setting in fields(Settings) if setting.metadata["group"] in groups]
    columns = st.columns(COLUMN_COUNT)
    entered_values = {}
    for index, setting in enumerate(settings):
        with columns[index % COLUMN_COUNT]:
            entered_values[setting.name] = _render_setting_input(setting, getattr(defaults, setting.name), key_prefix)
    return defaults.with_changes(**entered_values)


def _render_setting_input(setting: Field[Any], default: Any, key_prefix: str) -> Any:
    label = format_setting_name(setting.name)
    key = f"{key_prefix}-{setting.name}"
    help_text = setting.metadata["help"]
    if choices := setting.metadata["choices"]:
        return st.selectbox(label, choices, choices.index(default), key=key, help=help_text)
    if bounds := setting.metadata["within"]:
        min_value, max_value = bounds
        number_format = "%g" if isinstance(default, float) else "%d"
        return st.number_input(label, min_value, max_value, default, format=number_format, key=key, help=help_text)
    return st.text_input(label, default, key=key, help=help_text).strip()


def get_available_devices() -> dict[str, str]:
    """Return the display name of each usable device, and warn about an unusable GPU.

    The result is empty until the hardware probe has finished, which reruns the page, and if the probe failed.
    """
    probe = torch_worker.probe_hardware()
    with st.container():  # always present, so that the expanders below keep their position and state
        if not probe.done():
            rerun_when_done(probe)
            return {}
        if error := probe.exception():
            message = f"The devices could not be listed. {error} You can still start a run."
            st.warning(escape_markdown(message), icon=":material/memory:")
            return {}
        hardware = probe.result()
        if hardware.warning:
            st.warning(escape_markdown(hardware.warning), icon=":material/memory:")
        return hardware.device_names
