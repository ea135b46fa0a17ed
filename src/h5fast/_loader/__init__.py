"""Batches for training, straight from the files. `loader.py` shows how the rest fits together."""
