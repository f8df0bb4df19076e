"""The HTTP server, and the feedback that it collects. Only the server needs the `serve` extra."""
