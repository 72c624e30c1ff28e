# Real birds, in about ten minutes on two cores.
#
# The footage is public (CC0): Svanström, Englund and Alonso-Fernandez, "A Dataset for Multi-Sensor
# Drone Detection", Data in Brief, 2021. docs/data.md says where to get it and how to arrange it.
name: halmstad-birds
data:
  path: ../../halmstad-birds    # or: --set data.path=...
  size: [480, 384]
  frame_step: 5                 # neighbouring frames are nearly the same
model: fbod-nano
training:
  prior_epochs: 4
  epochs: 8
strategies:
  - all-samples
  - name: cpl-bc
    xi0: {low: 0.4, high: 0.9}
    e1: {low: 0.0, high: 0.3}
    e2: {low: 0.5, high: 1.0}
    m: [1, 2, 3, 5]
search:
  trials: 3
  seeds: 2
