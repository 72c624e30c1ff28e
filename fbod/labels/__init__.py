"""From label files to clips with boxes. `formats/` has a reader for each format."""
