"""Parse label files into tables, and match their rows to images."""
