"""What is kept for good: the schema, its migrations, and the reports on it."""
