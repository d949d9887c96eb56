"""Quicker forms of a few torchvision functions, each tested against the one it replaces."""
