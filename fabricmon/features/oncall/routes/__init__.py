"""The routes for acknowledgements, silences, repairs and verifications."""
