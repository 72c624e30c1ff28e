# Real birds, in about a quarter of an hour on two cores.
#
# The footage is public (CC0): Svanström, Englund and Alonso-Fernandez, "A Dataset for Multi-Sensor
# Drone Detection", Data in Brief, 2021. docs/data.md says where to get it and how to arrange it.
name: halmstad-birds
data:
  path: ../../halmstad-birds    # or: --set data.path=...
  frame_step: 5                 # neighbouring frames are nearly the same
model: fbod-nano
training:
  steps: 5000                   # as many as the default nine passes over all frames
strategies:
  - all-samples
  - cpl-repair                  # also lists the birds that have no label, in suspects.csv
search:
  seeds: 0                      # with 3 or more there is a verdict too
