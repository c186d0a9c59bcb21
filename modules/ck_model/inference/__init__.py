"""Gets a model ready for infer-bench: its inputs, the outputs to expect, and its files."""
