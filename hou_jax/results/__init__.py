"""Labelled draws, their summaries and the run folder. Knows nothing of sampler internals."""
