"""Makes the selector's lexicon and weights: `python -m cuqa_jax.selector.fitting --data_dir=DIR`."""
