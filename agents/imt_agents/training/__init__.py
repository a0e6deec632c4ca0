"""Training a teacher, with checkpoints and TensorBoard, or distilling a data set."""
