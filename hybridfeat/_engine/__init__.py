"""Devices, precision, batching, the feature cache and the base of the image transformers."""
