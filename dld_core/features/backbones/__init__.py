"""Download, loading and acceleration of pretrained backbones."""
