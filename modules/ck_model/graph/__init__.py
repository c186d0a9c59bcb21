"""The one typed graph of a model, and the few primitives that it is made of."""
