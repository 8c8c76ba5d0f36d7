"""`copt-label`: masks from class names alone."""
