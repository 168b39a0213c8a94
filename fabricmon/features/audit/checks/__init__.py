"""The checks, each a pure function in a file of its name. `audit.running` lists them."""
