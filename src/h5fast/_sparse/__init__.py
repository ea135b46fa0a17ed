"""Sparse matrices, which AnnData and 10x keep as a group of three datasets."""
