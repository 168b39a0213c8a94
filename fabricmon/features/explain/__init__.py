"""Answer "was it the network?" for a job, from the history and from its logs."""
