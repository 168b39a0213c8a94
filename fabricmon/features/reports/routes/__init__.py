"""The routes for reports, seals and the log."""
