"""Training one model. Start at `fit`."""
