"""Writes a run's figures into docs/benchmarks.md, and draws its chart."""

from html import escape

from support import ROOT

PAGE = ROOT / "docs" / "benchmarks.md"
CHART = ROOT / "docs" / "benchmarks.svg"
MARK = "<!-- tests/bench/run --publish writes what follows. -->\n"
CHARTED = ("queue4", "queue64", "batch", "key", "kafka")
TITLES = {
    "speed": "Draining a backlog",
    "steady": "Live traffic, and at rest",
    "recovery": "Hand-overs, crashes and cases",
    "libraries": "Client libraries",
    "wide": "Sizes, options and commands",
    "large": "Ten times the usual size",
}
LABEL_PX, BAR_PX, ROW_PX = 190, 440, 46


def table(figures):
    rows = [("", "Sidecar", "Peer", "Ratio", "Target", ""), ("---", *["---:"] * 4, "---")]
    for figure in figures:
        name, *rest = figure.cells()
        rows.append((name.replace("  ", "&emsp;"), *rest))
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def bar(y, value, most, colour, note):
    width = BAR_PX * value / most
    return (
        f'<rect x="{LABEL_PX}" y="{y}" width="{width:.0f}" height="16" fill="{colour}"/>'
        f'<text x="{LABEL_PX + width + 6:.0f}" y="{y + 13}">{value:,.0f}/s {note}</text>\n'
    )


def chart(figures):
    most = max(max(figure.value, figure.peer) for figure in figures)
    rows = ""
    for number, figure in enumerate(figures):
        y = 10 + number * ROW_PX
        rows += f'<text x="10" y="{y + 22}">{escape(figure.name)}</text>'
        rows += bar(y, figure.value, most, "#2563eb", f"mq-sidecar, {figure.ratio:.1f}x")
        rows += bar(y + 18, figure.peer, most, "#9ca3af", "Java, in process")
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{LABEL_PX + BAR_PX + 210}" '
        f'height="{10 + len(figures) * ROW_PX}" font-family="sans-serif" font-size="13">\n'
        f'<rect width="100%" height="100%" fill="white"/>\n{rows}</svg>\n'
    )


def publish(groups, figures, machine):
    """`figures` has a list for each scenario that ran."""
    text = f"\nMeasured on {machine['cores']} cores of an {machine['processor']}.\n"
    for group, names in groups.items():
        measured = [figure for name in names for figure in figures.get(name, [])]
        text += f"\n## {TITLES[group]}\n\n{table(measured)}"
    PAGE.write_text(PAGE.read_text().partition(MARK)[0] + MARK + text)
    CHART.write_text(chart([figures[name][0] for name in CHARTED]))
