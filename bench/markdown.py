"""Tables in Markdown."""


def print_table(rows: list[dict[str, str]]) -> None:
    """The keys are the headings. All columns but the first are aligned to the right."""
    print("|", " | ".join(rows[0]), "|")
    print("|---" + "|--:" * (len(rows[0]) - 1) + "|")
    for row in rows:
        print("|", " | ".join(row.values()), "|")
