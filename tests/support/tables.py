"""Entries for the fixture `tabulate`."""

ABSENT = object()


def columns(cases):
    """Entries in which each case is a field."""
    rows = max(map(len, cases.values()))
    return [
        {name: values[row] for name, values in cases.items() if row < len(values)}
        for row in range(rows)
    ]
