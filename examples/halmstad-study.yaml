# Does pacing help when labels are noisy? Five strategies at the paper's settings, over five seeds.
name: halmstad-study
data:
  path: ../../halmstad-birds    # see halmstad-birds.yaml
  size: [320, 256]
  frame_step: 5
  label_noise: {jitter: 0.2, drop: 0.1, add: 0.1}
model: fbod-nano
training:
  prior_epochs: 4
  epochs: 8
  augmentation: light
strategies: [all-samples, spl-linear, spl-bc, cpl-bc, random-order]
search:
  seeds: 5
