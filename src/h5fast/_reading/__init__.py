"""The calls that h5py lacks: read, read_batch, load and load_into, with their checks."""
