"""Markdown tables, printed a row at a time."""


def head(*titles):
    print()
    row(*titles)
    print("|---|" + "--:|" * (len(titles) - 1))


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def table(title, rows):
    """Each row is a dictionary from a column's title to its cell."""
    print(f"\n### {title}")
    for number, cells in enumerate(rows):
        if not number:
            head(*cells)
        row(*cells.values())


def ms(seconds, digits=1):
    return f"{seconds * 1000:.{digits}f}"
