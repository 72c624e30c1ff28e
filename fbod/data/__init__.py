"""From files to batches: readers, the frame cache, views and augmentation."""
