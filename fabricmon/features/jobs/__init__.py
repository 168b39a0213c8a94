"""Which jobs an alert touches, and which hosts are worth draining."""
