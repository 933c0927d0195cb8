"""Draws the README's chart from the tables of `docs/performance.md`."""

import matplotlib.pyplot as plt
from report import MEAN, PAGE, recorded_column

PANELS = {"avx2": "AVX2, 2 cores", "avx512": "AVX-512, 2 cores", "h100": "H100"}
WIN, LOSS = "#2a6f97", "#d1495b"


def main() -> None:
    # Text stays text, and ids repeat, so that the file is small and changes only with the figures.
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "chart", "font.size": 9}
    figure, panels = plt.subplots(1, len(PANELS), figsize=(10, 5.4), sharex=True, sharey=True, layout="tight")
    columns = {table: recorded_column(table, "Speedup") for table in PANELS}
    most = max(max(column.values()) for column in columns.values())
    for panel, (table, speedups) in zip(panels, columns.items(), strict=True):
        panel.set_title(f"{PANELS[table]}: mean {speedups.pop(MEAN):.2f}")
        for name, speedup in speedups.items():
            colour = WIN if speedup >= 1 else LOSS
            panel.barh(name, speedup - 1, left=1, color=colour)
            weight = "normal" if speedup >= 1 else "bold"
            panel.text(max(speedup, 1) * 1.04, name, f"{speedup:.2f}", va="center", c=colour, weight=weight)
        panel.axvline(1, color="black", linewidth=0.8)
        panel.set_xscale("log", base=2)
        panel.set_xticks([0.5, 1, 2, 4, 8], ["0.5", "1", "2", "4", "8"])
        panel.set(xlim=(0.5, most * 1.7), ylim=(len(speedups) - 0.4, -0.6))
        panel.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("Speedup over the fastest of PyTorch eager and TorchInductor. Losses are red.", size=10)
    figure.savefig(PAGE.with_name("speedup.svg"), metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
