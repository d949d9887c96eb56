"""From what a labelling tool exported to one checked `Dataset`. Imports no torch."""
