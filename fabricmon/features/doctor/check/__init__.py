"""Give this host's verdict to a scheduler or a monitor. It imports little, to start fast."""
