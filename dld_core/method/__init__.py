"""The method, on arrays. It uses no SQL or Streamlit, and reads no file but its own fitted weights.

Shapes: n samples, d features, c classes, k neighbors, m candidate classes per sample.
Equation numbers are those of the supplement to Hou et al., CVPR 2025.
"""
