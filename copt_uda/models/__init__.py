"""Segmentation networks, and the importers for weights that others have published."""
