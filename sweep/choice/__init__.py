"""CHOICE: the winner, and whether its lead is real. Pure."""
