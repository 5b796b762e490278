"""Label error estimation: pre-correction, the noise model and learning from decisions."""
