"""What a training run leaves behind: its folder, its weights and its TensorBoard events."""
