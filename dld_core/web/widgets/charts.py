"""Plotly figures."""

import numpy as np
import plotly.graph_objects as go
import streamlit as st

from dld_core.method.arrays import PARTITION_NAMES
from dld_core.review.trajectories.colors import PALETTE, PARTITION_COLORS

_LOSS_NAMES = ["Direction", "Noise", "Class"]
_HISTOGRAM_BIN_COUNT = 40
_HISTOGRAM_MAX_QUANTILE = 0.995  # larger values are counted in the last bin


def render_chart(figure: go.Figure, key: str | None = None) -> None:
    st.plotly_chart(figure, key=key, config={"displayModeBar": False})


def build_divergence_histogram(divergence: np.ndarray, partition: np.ndarray, threshold: float) -> go.Figure:
    """Plot `divergence` (n,), stacked by `partition` (n,), with a vertical line at `threshold` if it is finite."""
    upper_limit = max(float(np.quantile(divergence, _HISTOGRAM_MAX_QUANTILE)), 1e-3)
    bin_edges = np.linspace(0, upper_limit, _HISTOGRAM_BIN_COUNT + 1)
    bin_centers = (bin_edges[1:] + bin_edges[:-1]) / 2
    figure = go.Figure(layout={"barmode": "stack", "bargap": 0.08})
    for subset_index, subset_name in enumerate(PARTITION_NAMES):
        counts, _ = np.histogram(divergence[partition == subset_index].clip(max=upper_limit), bin_edges)
        figure.add_bar(
            x=bin_centers, y=counts, name=subset_name.capitalize(), marker_color=PARTITION_COLORS[subset_index]
        )
    if np.isfinite(threshold):
        figure.add_vline(threshold, line_dash="dash", line_color="#8a8f99", annotation_text="split")
    return _apply_layout(figure, "Divergence", "Images")


def build_loss_chart(losses: list[list[float]], epoch_count: int) -> go.Figure:
    """Plot `losses` (finished epochs x loss terms) on an axis of `epoch_count` epochs, omitting all-zero terms."""
    figure = go.Figure()
    epochs = list(range(1, len(losses) + 1))
    curves = zip(*losses, strict=True)
    for name, color, curve in zip(_LOSS_NAMES, PALETTE, curves, strict=False):
        if any(curve):
            figure.add_scatter(x=epochs, y=curve, name=name, line_color=color, mode="lines+markers", marker_size=4)
    figure.update_xaxes(range=[0.5, epoch_count + 0.5])
    figure.update_yaxes(rangemode="tozero")
    return _apply_layout(figure, "Epoch", "Loss")


def _apply_layout(figure: go.Figure, x_title: str, y_title: str) -> go.Figure:
    return figure.update_layout(
        height=290,
        margin={"l": 0, "r": 0, "t": 10, "b": 0},
        legend={"orientation": "h", "y": 1.12, "traceorder": "normal"},
        xaxis_title=x_title,
        yaxis_title=y_title,
    )
