"""From listed files to batches: the survey, rare classes, crops and the loader."""
