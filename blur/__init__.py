"""Images to blur scores, behind a cached index."""

__version__ = "0.2.0"
