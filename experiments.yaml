# A whole search on generated footage, in about five minutes on two cores: `make run`.
name: demo
data:
  synthetic: {test_clips: 48, wrong_labels: 0}
  # The training labels are poor on purpose: all boxes are loose, a fifth are missing, and a fifth
  # more are false. Each error lasts along its track. The test labels are exact.
  label_noise: {jitter: 1.0, drop: 0.2, add: 0.2, along_tracks: true}
model: fbod-nano
training:
  prior_epochs: 4
  epochs: 5
  lr: 0.005                     # at the usual 0.01, seeds differ far more on these labels
strategies:
  - all-samples                 # the first entry is the baseline
  - cpl-repair
  - name: cpl-discrepancy       # CPL-BC, with less weight where its two models disagree
    xi0: {low: 0.3, high: 0.9}  # a range
    e1: {low: 0.0, high: 0.3}
    e2: {low: 0.5, high: 1.0}
    m: [1, 2, 3, 5]             # a choice
    discrepancy: focal
    alpha: {low: 0.1, high: 0.9}
    gamma: {low: 0.0, high: 4.0}
evaluation: {frames: all}       # these clips are short
search:
  trials: 2                     # for each entry that has something to search
  seeds: 7                      # fresh reruns of each entry's best setting
