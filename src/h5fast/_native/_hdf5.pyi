"""The libhdf5 path. It has nothing for Python: other modules call it through ``_hdf5.pxd``."""
