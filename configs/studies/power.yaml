# How many persons, and how many days, to show that neuroticism slows the regulation of mood?
design:
  outcomes: [mood]
  prompts: 8
  waking: [9, 21]
  missed: 0.2
  dropout: 0.1
  person_covariates: [neuroticism]
  rounding: {low: 0, high: 100}
truth:
  values:
    pop_mean[baseline]: 55
    pop_mean[log_variance]: 4.6     # a within-person sd of 10
    pop_mean[log_regulation]: -1.2  # a half-life of 2.3 hours
    pop_sd[baseline]: 10
    pop_sd[log_variance]: 0.5
    pop_sd[log_regulation]: 0.5
    error_variance[mood]: 25
study:
  replications: 200
  grid:
    design.persons: [25, 50, 100, 200]
    design.days: [7, 14]
    truth.values.effect[log_regulation:mood, neuroticism]: [0, -0.15, -0.3]  # zero gives the false positive rate
slurm:  # read only with --slurm
  tasks: 20
  minutes: 60
