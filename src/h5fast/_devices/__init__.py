"""Torch's tensors as the targets of a read: on the host, on a device, or spread over ranks."""
