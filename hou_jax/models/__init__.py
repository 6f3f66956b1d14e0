"""Person parameters, their population and their priors, joined into a `Target` for samplers."""
