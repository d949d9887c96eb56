"""The default trainer. No other part of sweep/ knows its recipes, its weights or its model."""
