"""Samplers over a `Target`. They know nothing of which model it is, nor of files."""
