from cuqa_jax.cli.main import run

run()
