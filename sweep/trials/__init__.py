"""TRIALS: bringing each training of a plan to its end. ray/ is all that knows Ray."""
