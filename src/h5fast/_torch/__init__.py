"""Checkpoints as new torch tensors, and loaded into torch's modules."""
