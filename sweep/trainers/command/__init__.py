"""`--trainer COMMAND`. docs/own-detector.md has the contract."""
