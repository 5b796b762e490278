"""The update of the stored samples and classes from the files of a data set."""
