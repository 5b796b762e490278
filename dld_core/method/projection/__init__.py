"""2D projections of the features and of the label space."""
