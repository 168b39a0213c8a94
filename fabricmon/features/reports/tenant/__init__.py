"""The monthly report for a tenant."""
