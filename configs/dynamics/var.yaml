# DSEM: each outcome on both lags, centred on latent means, with the prompts placed on a two-hour grid.
data:
  file: ../../examples/mood.csv
  person: participant
  time: timestamp
  outcomes: [valence, arousal]
  time_covariates: [company]
model:
  process: var
  interval: 2
  correlated: [baseline, lag]
