"""Each of our paths beside its baseline. docs/performance.md has the figures."""
