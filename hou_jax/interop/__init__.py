"""A study's model for use in NumPyro and blackjax."""
