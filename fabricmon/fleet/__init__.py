"""Agents, their hub, and the transport between them."""
