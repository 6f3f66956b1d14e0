"""Settings, errors and the panel, as plain types. Imports neither JAX nor pandas."""
