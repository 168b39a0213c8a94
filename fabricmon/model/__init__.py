"""The types that a collector plugin needs. This package imports no other."""
