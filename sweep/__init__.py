"""The sweep, as stages. pipeline.py calls each in turn."""
