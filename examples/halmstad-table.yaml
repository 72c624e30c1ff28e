# The nine rows of the paper's table and the control, with a compact model. Minutes on a GPU.
# For noisy labels, add: --set 'data.label_noise={jitter: 0.2, drop: 0.1, add: 0.1}'
name: halmstad-table
data:
  path: ../../halmstad-birds    # see halmstad-birds.yaml
  size: [480, 384]
  frame_step: 5
model: fbod-small
training:
  prior_epochs: 4
  epochs: 6
strategies:
  - {name: all-samples, label: AS}
  - {name: easy-samples, label: ES, prior: easy}
  - {name: spl-hard, label: SPL-BH, prior: easy}
  - {name: spl-linear, label: SPL-BLine, prior: easy}
  - {name: spl-log, label: SPL-BLog, prior: easy}
  - {name: spl-poly, label: SPL-BPoly, prior: easy}
  - {name: spl-bc, label: SPL-BC, prior: easy}
  - {name: cpl-bc, label: CPL-BC, prior: easy}
  - {name: cpl-bc, label: CPL-BC ASP, prior: all}
  - {name: random-order, label: random order, prior: easy}
search:
  seeds: 5
