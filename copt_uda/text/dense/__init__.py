"""Class probabilities from text alone: CLIP names each patch, and DINOv2 says which patches belong together."""
