"""What on-call does about alerts: acknowledge, silence, plan work, and verify repairs."""
