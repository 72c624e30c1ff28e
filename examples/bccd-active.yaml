# MI-AOD's discrepancies against random picks, on blood cells. docs/active-learning.md has figures.
#
# The images are public (MIT): BCCD, by cosmicad and akshaylamba, arranged by shenggan, on GitHub
# as Shenggan/BCCD_Dataset. The first run downloads the backbone's ImageNet weights (22 MB).
name: bccd-active
data:
  path: ../../BCCD_Dataset/BCCD   # or: --set data.path=...
  size: [256, 192]
model:
  name: retinanet
  backbone: mobilenetv3_large_100
  width: 48
  depth: 2
  anchor_size: 16                 # platelets are about 16 pixels at this size
training: {steps: 520, epochs: 13, optimizer: adamw, lr: 1e-3, lr_schedule: cosine}
labelling: {initial: 0.1, step: 0.1, cycles: 3}
strategies:
  - {name: all-samples, label: random, pick: random}
  - {name: mi-aod, label: l2, discrepancy: l2}
  - {name: mi-aod, label: bce, discrepancy: bce}
  - {name: mi-aod, label: focal, discrepancy: focal}
  - {name: mi-aod, label: kl, discrepancy: kl}
  - {name: mi-aod, label: js, discrepancy: js}
search:
  seeds: 5
resources: {cpus: 1}
