"""Cabling plans and port locations: read them, and lay them over a fabric."""
