"""Running chains in chunks, and deciding when to stop. Knows nothing of which model it is."""
