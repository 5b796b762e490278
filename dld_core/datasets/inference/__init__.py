"""Infer where a data set keeps its labels and splits. Start at `inspector.LayoutInspector`."""
