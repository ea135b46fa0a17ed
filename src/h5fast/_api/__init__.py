"""The smaller parts of h5py's read API, around File, Group and Dataset."""
