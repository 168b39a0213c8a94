"""This host's verdict, for a scheduler or a monitor. It has a second, so it imports little."""
