"""What tests/live runs. docs/assumptions.md says how to use it."""
