"""`fabricmon agent`: collects on one host and sends to the hub. It must stay small."""
