"""How soon a report opens and answers: ``python -m benchmarks.report_page [--before DIR]``.

DIR holds the source of release 12baccb, whose page is opened at its own limits. ``--bokeh`` adds
a Bokeh page with the same points, a lasso and a table. Times are by the clock and, in brackets, the
processor time of all of Chromium's processes. Each runs until the result has been drawn.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from playwright.sync_api import sync_playwright

from benchmarks.chromium import BROWSER, QUIET
from benchmarks.timing import print_table

POINTS = 200_000
REPEATS = 5
GROUPS = 40
DRAWN = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"
BEFORE = """
import sys, pathlib, numpy as np
from daskmm.report.maps import MapRows, map_section
from daskmm.report.page import write_page
rows = dict(np.load(sys.argv[1]))
rows["manifold"] = rows.pop("groups")
write_page(pathlib.Path(sys.argv[2]), "", [map_section("", MapRows(**rows), [])])
"""


def rows_of(n, with_text):
    """Groups of points with labels and novelty, and perhaps ids and texts of ten words."""
    random = np.random.default_rng(0)
    groups = random.integers(GROUPS, size=n)
    rows = {
        "embedding": 8 * random.normal(size=(GROUPS, 2))[groups] + random.normal(size=(n, 2)),
        "groups": groups,
        "labels": groups // 2,
        "novelty": random.gamma(4, 0.1, n),
    }
    if with_text:
        letters = list("etaoinshrdlucm")
        words = np.array(["".join(random.choice(letters, 2 + at % 7)) for at in range(5000)])
        rows["texts"] = np.array(list(map(" ".join, random.choice(words, (n, 10)).tolist())))
        rows["ids"] = np.char.add("T-", np.arange(n).astype(str))
    return rows


def write_ours(path, rows):
    from daskmm.report.maps import map_section
    from daskmm.report.page import Report
    from daskmm.report.rows import LevelGroups, MapRows

    level = LevelGroups(rows.pop("groups"))
    Report("", [map_section("", MapRows(level=level, **rows))]).save(path)


def write_before(path, rows, source):
    np.savez(saved := path.with_suffix(".npz"), **rows)
    environment = os.environ | {"PYTHONPATH": str(source.resolve())}
    command = [sys.executable, "-c", BEFORE, saved, path]
    subprocess.run(command, check=True, cwd=path.parent, env=environment)


def write_bokeh(path, rows):
    from bokeh.embed import file_html
    from bokeh.layouts import column
    from bokeh.models import ColumnDataSource, DataTable, TableColumn
    from bokeh.plotting import figure
    from bokeh.transform import linear_cmap

    x, y = rows["embedding"].T.astype(np.float32, order="C")
    source = ColumnDataSource({"x": x, "y": y, "group": rows["groups"].astype(np.uint8)})
    plot = figure(width=900, height=530, tools="pan,lasso_select")
    colours = linear_cmap("group", "Category20_20", 0, GROUPS)
    plot.scatter("x", "y", source=source, size=2, line_color=None, color=colours)
    table = DataTable(source=source, columns=[TableColumn(field=name) for name in source.data])
    path.write_text(file_html(column(plot, table), "inline"), "utf-8")


def browser_seconds():
    own = [each for each in psutil.Process().children(recursive=True) if "chrom" in each.name()]
    return {each.pid: sum(each.cpu_times()[:2]) for each in own}


def timed(page, action):
    """Milliseconds by the clock and on the processor."""
    used, start = browser_seconds(), time.perf_counter()
    action()
    page.evaluate(DRAWN)
    clock = time.perf_counter() - start
    return 1000 * clock, 1000 * sum(
        now - used.get(pid, 0) for pid, now in browser_seconds().items()
    )


def visit(browser, path, kind):
    """Open a page in a fresh tab, and time what can be done on it."""
    page = browser.new_page(viewport={"width": 1280, "height": 800}, offline=True)

    def load():
        page.goto(path.as_uri(), timeout=0)
        if kind == "bokeh":
            page.wait_for_function("window.Bokeh?.documents[0]?.is_idle", timeout=0)

    # The tab's process starts with its first page, which would count against both alike.
    (blank := path.with_name("blank.html")).write_text("<p>A page</p>")
    page.goto(blank.as_uri())
    page.evaluate(DRAWN)
    times = {"open": timed(page, load)}
    page.mouse.move(400, 400)
    page.mouse.down()
    times["drag"] = timed(page, lambda: page.mouse.move(420, 410))
    page.mouse.up()
    if kind == "ours":
        page.keyboard.down("Shift")
        page.mouse.down()
        for angle in np.linspace(0, 2 * np.pi, 40):
            page.mouse.move(470 + 170 * np.cos(angle), 410 + 170 * np.sin(angle))
        page.evaluate(DRAWN)
        times["lasso"] = timed(page, page.mouse.up)
        page.keyboard.up("Shift")
        page.get_by_role("button", name="Clear").click()
        page.get_by_label("Search").focus()
        page.evaluate(DRAWN)
        times["search"] = timed(
            page, lambda: page.keyboard.insert_text("12" if "bare" in path.name else "tea")
        )
    page.close()
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--before", type=Path)
    parser.add_argument("--bokeh", action="store_true")
    options, lines, actions = parser.parse_args(), [], ["open", "drag", "lasso", "search"]
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        pages = {}
        for content, limit in ("bare", 50_000), ("text", 20_000):
            path = pages["ours", content, POINTS] = Path(scratch, f"ours-{content}.html")
            write_ours(path, rows_of(POINTS, content == "text"))
            if options.before:
                path = pages["12baccb", content, limit] = Path(scratch, f"before-{content}.html")
                write_before(path, rows_of(limit, content == "text"), options.before)
        if options.bokeh:
            path = pages["bokeh", "bare", POINTS] = Path(scratch, "bokeh.html")
            write_bokeh(path, rows_of(POINTS, False))
        browser = playwright.chromium.launch(executable_path=BROWSER, args=QUIET)
        visits = {key: [] for key in pages}
        for _ in range(REPEATS):
            for key, path in pages.items():
                visits[key].append(visit(browser, path, key[0]))
        for (kind, content, n), own in visits.items():
            cells = [
                "{:,.0f} ({:,.0f})".format(*np.median([times[name] for times in own], axis=0))
                if name in own[0]
                else ""
                for name in actions
            ]
            size = pages[kind, content, n].stat().st_size / 1e6
            lines.append([kind, content, f"{n:,}", f"{size:.1f}", *cells])
    print_table(["page", "rows with", "points", "MB", *(f"{name}, ms" for name in actions)], lines)


if __name__ == "__main__":
    main()
