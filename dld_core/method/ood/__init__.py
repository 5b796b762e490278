"""Detection of out-of-distribution (OOD) images, which belong to no class."""
