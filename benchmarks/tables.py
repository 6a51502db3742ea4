"""Markdown tables, printed a row at a time."""


def head(*titles):
    print()
    row(*titles)
    print("|---|" + "--:|" * (len(titles) - 1))


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
