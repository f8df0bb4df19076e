"""Ways to train: each is a loss, an optimiser and batches for the one loop."""
