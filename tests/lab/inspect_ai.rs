//! examples/inspect, with the real inspect-ai.
