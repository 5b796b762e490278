"""Read images, labels and splits from directories, archives and label files. Start at `reader.read_dataset`."""
