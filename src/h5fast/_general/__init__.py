"""The general path: values that libhdf5 reads, turned into what h5py would return."""
