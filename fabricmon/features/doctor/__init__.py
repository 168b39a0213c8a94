"""Look at one host from the command line: what can be watched, and whether it is fit for jobs."""
