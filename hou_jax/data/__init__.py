"""Files and tables to a validated panel. Imports no JAX."""
