"""Outside file formats, in and out."""
