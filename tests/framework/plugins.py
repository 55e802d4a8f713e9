"""Loads the whole framework. Each plugin comes after those that it imports, or pytest could not rewrite them."""

pytest_plugins = [
    f"tests.framework.{name}"
    for name in ("devices", "levels", "seeding", "cards", "memory", "compile_warnings", "skips", "warm")
]
