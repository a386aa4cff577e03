"""Tables and plots."""

from collections.abc import Iterable, Mapping
from pathlib import Path

# By size in bytes.
Series = Mapping[int, float]


def size_name(size: int) -> str:
    for unit, shift in (("MiB", 20), ("KiB", 10)):
        if size >= 1 << shift:
            return f"{size >> shift} {unit}"
    return f"{size} B"


def print_table(head: list[str], rows: Iterable[Iterable[object]]) -> None:
    print()
    for row in (head, ["---"] * len(head), *rows):
        print("|", " | ".join(map(str, row)), "|", flush=True)


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def at_least(value: float, target: float | None) -> str:
    if target is None:
        return figure(value)
    return (
        f"{figure(value)} ({target:g})"
        if value >= target
        else f"**{figure(value)} (misses {target:g})**"
    )


def at_most(value: float, target: float) -> str:
    return (
        f"{figure(value)} ({target:g})"
        if value <= target
        else f"**{figure(value)} (misses {target:g})**"
    )


def plot(
    folder: Path | None, name: str, quantity: str, panels: Mapping[str, Mapping[str, Series]]
) -> None:
    """Draws lines against the size, with both axes logarithmic, in panels side by side."""
    if folder is None:
        return
    from matplotlib.figure import Figure

    drawing = Figure(figsize=(4.4 * len(panels) + 2, 3.6), layout="constrained")
    all_axes = drawing.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, (title, lines) in zip(all_axes, panels.items(), strict=True):
        for label, series in lines.items():
            axes.loglog(list(series), list(series.values()), marker="o", markersize=4, label=label)
        sizes = sorted({size for series in lines.values() for size in series})
        axes.set_xticks(sizes, list(map(size_name, sizes)), rotation=45, ha="right")
        axes.minorticks_off()
        axes.yaxis.set_major_formatter("{x:,g}")
        axes.set_title(title)
        axes.grid(alpha=0.3)
    all_axes[0].set_ylabel(quantity)
    all_axes[-1].legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    folder.mkdir(parents=True, exist_ok=True)
    drawing.savefig(folder / f"{name}.png", dpi=90)
