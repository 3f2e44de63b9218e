def table(*rows):
    """Return a Markdown table, whose head is the first row."""
    lines = [" | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in row) for row in rows]
    lines = [f"| {line} |\n" for line in lines]
    return "".join([lines[0], "|---" * len(rows[0]) + "|\n", *lines[1:]])
