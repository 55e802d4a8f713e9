"""A gate or a comparison, for a terminal, as Markdown and as JUnit."""
