"""The colors of classes and of the partition, shared by all screens."""

# Okabe and Ito's and Paul Tol's colors, which are distinguishable with color vision deficiency.
PALETTE = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#999933", "#7f5bd6", "#a6324f", "#8a8f99"]
GRAY = "#b4b9c4"
PARTITION_COLORS = ["#009e73", "#d55e00", "#e6b400"]  # clean, noisy, hard


def make_colors_distinct(colors: list[str]) -> list[str]:
    """Replace each repeated color with one that `colors` lacks, for a chart that has no markers."""
    unused_colors = (color for color in PALETTE if color not in colors)
    return [next(unused_colors, GRAY) if color in colors[:index] else color for index, color in enumerate(colors)]
