# Centering on each person's observed mean biases the lag toward zero in short series, by about (1 + lag) / occasions.
# Centering on the latent mean does not. Both models are fitted to the same data.
design:
  persons: 100
  outcomes: [urge]
model:
  process: var
  shared: [log_residual_variance]
truth:
  model: {process: var, shared: [log_residual_variance]}
  values:
    pop_mean[baseline]: 3
    pop_mean[lag]: 0.4
    pop_sd[baseline]: 1
    pop_sd[lag]: 0.1
study:
  replications: 200
  focus: ["pop_mean[lag:urge:urge]"]
  grid:
    design.occasions: [10, 20, 40, 80]
    model:
      latent: {centering: latent}
      observed: {centering: observed, first_occasion: condition}
