"""Whole models: every tensor of a checkpoint, by one plan."""
