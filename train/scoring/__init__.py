"""Judging models: scores, the check of adaptation, submissions, t-SNE and the comparison of runs."""
