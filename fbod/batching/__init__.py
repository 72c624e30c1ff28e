"""From clips to batches of tensors: the frame cache, crops and augmentation."""
