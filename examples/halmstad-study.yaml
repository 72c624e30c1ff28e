# Which strategy for which labels? Three strategies under three conditions, in one report.
name: halmstad-study
data:
  path: ../../halmstad-birds    # see halmstad-birds.yaml
  size: [320, 256]
  frame_step: 5
model: fbod-nano
training: {steps: 800}
strategies: [all-samples, cpl-bc, cpl-repair]
conditions:
  clean: {}
  loose: {data.label_noise: {jitter: 1.0}}
  sparse: {data.labelled_frames: 40}
search:
  seeds: 3
