"""Simulated power cuts. docs/testing.md describes the method."""
