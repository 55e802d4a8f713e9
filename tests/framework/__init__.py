"""The operator test framework: pytest plugins, and what test files import. See docs/operators/testing.md."""
