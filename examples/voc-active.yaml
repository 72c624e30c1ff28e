# MI-AOD's published recipe (Yuan et al., CVPR 2021), with the baselines. It needs a GPU and Pascal
# VOC: a folder that holds VOC2007/ (trainval and test) and VOC2012/ (trainval). Try --dry-run first.
#
# Here `val` chooses and is not trained on. To train on all of trainval, as published, delete
# train.txt and val.txt from both ImageSets/Main; a fifth of it is then set aside to choose by.
name: voc-active
data:
  path: ../../VOCdevkit         # or: --set data.path=...
  size: [1024, 608]             # the published 1000×600, in multiples of 32
  stills: true
model: {name: retinanet, backbone: resnet50, width: 256, depth: 4, anchor_size: 32}
training:
  epochs: 26
  batch_size: 2
  optimizer: sgd
  lr: 1e-3
  lr_schedule: step
  weight_decay: 5e-4
  augmentation: flip
labelling: {initial: 0.05, step: 0.025, cycles: 6}
plugins: [plugins/ppal.py]
strategies:
  - {name: all-samples, label: random}
  - {name: all-samples, label: entropy, pick: entropy}
  - {name: all-samples, label: core-set, pick: core-set}
  - {name: all-samples, label: ppal, pick: ppal}
  - {name: mi-aod, label: mi-aod at random, pick: random}
  - {name: mi-aod, discrepancy: l1, pick_discrepancy: l2, discrepancy_weight: 0.5}
search:
  seeds: 3
