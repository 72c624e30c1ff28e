# The nine rows of Table 3 in Sun, Hua, Li and Li, "Co-Paced Learning Strategy Based on Confidence
# for the Flying Bird Object Detection Model Training" (arXiv:2501.12071), with the paper's recipe.
# `floor: 0` keeps the paper's exact rule, under which a trial may admit no box at all.
# It needs FBD-SV-2024 and a GPU. Try --dry-run first: it takes days.
name: paper
data:
  path: ../../FBD-SV-2024       # or: --set data.path=...
  size: [672, 384]
model: fbod-net
training:
  prior_epochs: 50
  epochs: 100
  batch_size: 8
  lr: 1e-3
strategies:
  - {name: all-samples, label: AS, training: &unbroken {prior_epochs: 0, epochs: 150}}
  - {name: easy-samples, label: ES, training: *unbroken}
  - {name: spl-hard, label: SPL-BH, prior: easy, floor: 0}
  - {name: spl-linear, label: SPL-BLine, prior: easy, floor: 0}
  - {name: spl-log, label: SPL-BLog, prior: easy, floor: 0}
  - {name: spl-poly, label: SPL-BPoly, prior: easy, floor: 0}
  - {name: spl-bc, label: SPL-BC, prior: easy, floor: 0}
  - {name: cpl-bc, label: CPL-BC, prior: easy, floor: 0}
  - {name: cpl-bc, label: CPL-BC ASP, prior: all, floor: 0}
evaluation:
  protocol: authors
search:
  seeds: 3
