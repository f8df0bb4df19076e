"""T5, its plug-ins, decoding and weight loading."""
