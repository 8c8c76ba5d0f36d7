"""Label formats: each gives the classes of one image, and nothing else."""
