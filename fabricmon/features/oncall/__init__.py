"""What on-call staff do: silences, maintenance, known issues, acknowledgements and repairs."""
