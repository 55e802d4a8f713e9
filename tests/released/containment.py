"""What it means for today's surface to contain a recorded one."""


def losses(recorded, seen, path=""):
    """Names what `seen` has lost. Mappings and lists may grow, but a list under `required` may only shrink."""
    if isinstance(recorded, dict) and isinstance(seen, dict):
        for key, value in recorded.items():
            if key not in seen:
                yield f"{path}/{key} is gone"
            elif key == "required":
                yield from (f"{path} now requires {name}" for name in seen[key] if name not in value)
            else:
                yield from losses(value, seen[key], f"{path}/{key}")
    elif isinstance(recorded, list) and isinstance(seen, list):
        yield from (f"{path} has lost {item!r}" for item in recorded if item not in seen)
    elif recorded != seen:
        yield f"{path} was {recorded!r} and is {seen!r}"


def in_order(items):
    """For a sequence that may grow only at its end."""
    return {str(place): item for place, item in enumerate(items)}


def keys_of(document):
    """Every path in a JSON document, such as `.cases[].ratio`, with the kinds of value found there."""
    kinds = {}

    def visit(value, path):
        kinds.setdefault(path, set())
        if value is not None:
            kinds[path].add("number" if type(value) in (int, float) else type(value).__name__)
        if isinstance(value, dict):
            for key, item in value.items():
                visit(item, f"{path}.{key}")
        elif isinstance(value, list):
            for item in value:
                visit(item, f"{path}[]")

    visit(document, "")
    return {path: sorted(found) for path, found in kinds.items() if path}
