# hou-jax bench configs/bench.yaml --plugin examples/own_sampler.py
data:
  file: ../examples/mood.csv
  person: participant
  time: timestamp
  outcomes: [valence, arousal]
bench:
  seeds: [1, 2]
  reference: gibbs
  variants:
    gibbs: {method: gibbs}
    nuts: {method: nuts}
    gibbs-sampled: {method: gibbs, states: sampled}
    approximate: {method: approximate}
    hmc: {method: hmc}
