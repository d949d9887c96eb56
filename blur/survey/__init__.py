"""Is there any blur? A survey needs no labels and no torch."""
