"""Using a trained model: its file, preprocessing, prediction, masks and export."""
