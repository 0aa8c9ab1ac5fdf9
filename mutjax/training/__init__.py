"""Training by gradient: configs, losses, the step, checkpoints and the loop."""
