"""The Python API: `LabelCleaner` and `clean_folder`."""
