"""List the files of a directory, and extract archives and Parquet shards into one."""
