"""The database: its schema and migrations, the history, checkpoints and backups."""
