"""A saved model, and using it on new frames."""
