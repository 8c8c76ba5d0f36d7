"""Data sets: finding their files, checking them, and drawing training samples."""
