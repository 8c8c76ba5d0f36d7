"""One step of training: the teacher, losses, augmentation and optimiser, in one process or several."""
