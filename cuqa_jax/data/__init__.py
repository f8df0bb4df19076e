"""From users' files to rows, and from text to packed token batches."""
