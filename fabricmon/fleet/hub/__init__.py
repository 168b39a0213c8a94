"""The hub of many agents: overload, wrong clocks, and a standby to take over."""
