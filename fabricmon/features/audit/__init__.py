"""Check a fabric against what it is meant to be, and write the acceptance report."""
