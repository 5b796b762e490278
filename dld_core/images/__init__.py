"""Image decoding, bit depth conversion and image quality scores."""
