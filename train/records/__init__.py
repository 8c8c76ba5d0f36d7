"""What a run keeps: its folder, checkpoint and history."""
