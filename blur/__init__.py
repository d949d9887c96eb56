"""Images to blur scores, behind a cached index."""
