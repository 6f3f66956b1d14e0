# An OU model with directed cross-effects that are the same for everybody.
data:
  file: ../../examples/mood.csv
  person: participant
  time: timestamp
  outcomes: [valence, arousal]
  time_covariates: [company]
model:
  process: ou
  drift: full
  shared: [coupling]
