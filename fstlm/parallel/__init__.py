"""Running on several threads, local worker processes, Dask workers or shards."""
