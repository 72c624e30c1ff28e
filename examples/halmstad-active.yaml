# Which frames of bird video are worth labelling? halmstad-birds.yaml says where the footage is from.
name: halmstad-active
data:
  path: ../../halmstad-birds    # or: --set data.path=...
  size: [320, 256]
  frame_step: 5
model: fbod-nano
training: {prior_epochs: 20, epochs: 52, augmentation: light}
labelling: {initial: 0.025, step: 0.025, cycles: 2}
strategies:
  - {name: all-samples, label: random}
  - {name: all-samples, label: entropy, pick: entropy}
  - mi-aod
  - {name: cpl-bc, pick: peers}
search:
  seeds: 3
