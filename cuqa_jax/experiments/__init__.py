"""The CuQA paper's experiments: a configuration names runs, and a report shows their scores."""
