"""Tell receivers of alerts: what to say, to whom, and how it gets there."""
