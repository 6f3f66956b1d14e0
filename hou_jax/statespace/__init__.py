"""Linear Gaussian state-space models on arrays. Knows nothing of OU models or of priors."""
