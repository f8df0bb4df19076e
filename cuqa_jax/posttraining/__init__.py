"""Post-training on a new domain's text with soft-masking, and the end tasks that judge it."""
