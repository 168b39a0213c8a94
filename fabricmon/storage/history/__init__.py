"""The history that reports read: ports, events, intervals, increases and summaries."""
