"""The routes for jobs and for the verdicts on hosts."""
