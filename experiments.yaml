# A whole search on generated footage, in a few minutes on two cores: `make run`.
name: demo
data:
  synthetic: {pan: 3}           # a turning camera: with a fixed one, every strategy gets top marks
model: fbod-nano
training:
  prior_epochs: 5
  epochs: 6
strategies:
  - all-samples                 # the first entry is the baseline
  - spl-linear
  - spl-bc
  - name: cpl-bc
    xi0: {low: 0.3, high: 0.9}  # a range
    e1: {low: 0.0, high: 0.3}
    e2: {low: 0.5, high: 1.0}
    m: [1, 2, 3, 5]             # a choice
  - name: cpl-discrepancy
    discrepancy: focal
    alpha: {low: 0.1, high: 0.9}
    gamma: {low: 0.0, high: 4.0}
search:
  trials: 4                     # for each entry that has something to search
  seeds: 3                      # fresh reruns of each entry's best setting
