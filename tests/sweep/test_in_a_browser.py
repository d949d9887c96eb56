import json
import re
import shlex
import shutil

import pytest
from playwright.sync_api import expect

from sweep.report.__main__ import main as report
from tests.support.browser import browser_page
from tests.support.commands import LEAN_MLFLOW, free_port, server
from tests.support.images import write
from tests.sweep.conftest import ODD_CLASS


def test_the_report_works_offline_and_keeps_names_as_text(swept, tmp_path):
    alone = shutil.copy(swept.folder / "report.html", tmp_path / "report.html")
    with browser_page() as page:
        requests, errors = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: errors.append(message.text))
        page.goto(alone.as_uri())
        page.screenshot(path=tmp_path / "report.png", full_page=True)

        expect(page.locator("#advice .sentence")).to_have_text(swept.result["advice"]["sentence"])
        expect(page.locator("#verdict .sentence")).to_have_text(swept.result["verdict"]["sentence"])
        expect(page.locator("#verdict")).to_contain_text("Filtered minus control")
        expect(page.locator("#choice .dot")).to_have_count(len(swept.result["trials"]))
        expect(page.locator("#choice .range")).to_have_count(1)
        expect(page.locator("#curves polyline")).to_have_count(2 * 6)
        expect(page.locator("#bands tbody tr")).to_have_count(3 + 3)
        expect(page.locator("pre")).to_have_text(swept.result["command"])
        captions = " ".join(page.locator("caption").all_text_contents())
        assert sorted(re.findall(r"Table (\d)", captions)) == list("1234")
        assert f"{ODD_CLASS} boxes" in page.locator("th").all_text_contents()
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert len(widths) == 6 + 8
        assert all(widths)

        page.set_viewport_size({"width": 375, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") == 375
    assert ([url for url in requests if not url.startswith("data:")], errors) == (
        [alone.as_uri()],
        [],
    )


@pytest.fixture
def copied_run(swept, tmp_path):
    ignore = shutil.ignore_patterns("*.safetensors", "report.html")
    return shutil.copytree(swept.folder, tmp_path / swept.folder.name, ignore=ignore)


def test_the_report_is_written_again_from_the_run_folder(swept, copied_run):
    def page(*flags):
        assert report([str(copied_run), *flags]) == 0
        return (copied_run / "report.html").read_text()

    assert page() == (swept.folder / "report.html").read_text()
    assert "data:image" not in page("--no-pictures")
    assert "data:image" not in page()
    assert page("--pictures") == (swept.folder / "report.html").read_text()


def test_the_report_stays_small_with_thousands_of_classes_and_long_names(swept, copied_run):
    per_class = {f"{number}{'x' * 2000}": 1.0 for number in range(3000)}
    trials = [
        trial | {"val": trial["val"] | {"per_class": per_class}}
        for trial in swept.result["trials"][:6]
    ]
    write(copied_run / "result.json", json.dumps(swept.result | {"trials": trials}))
    assert report([str(copied_run)]) == 0
    assert (copied_run / "report.html").stat().st_size < 1_000_000


def test_from_the_printed_command_to_ap_against_bt_in_mlflow(swept, tmp_path):
    printed = dict(
        re.findall(r"^ *(MLflow|trials|verdict): +(.*)$", swept.done.stdout, re.MULTILINE)
    )
    port = free_port()
    ui = [*shlex.split(printed["MLflow"]), f"--port={port}", "--workers=1"]
    with server(ui, port, cwd=tmp_path, env=LEAN_MLFLOW), browser_page() as page:
        page.goto(printed["trials"].replace(":5000", f":{port}"))
        for name in ("BT=0 seed 0", "BT=20 seed 1", "BT=20 control seed 0"):
            page.get_by_role("link", name=name, exact=True).wait_for()
        page.locator(".ag-header-select-all:visible input").first.check()
        page.screenshot(path=tmp_path / "trials.png")

        page.get_by_role("button", name="Compare", exact=True).click()
        page.get_by_text("Comparing 12 Runs").wait_for()
        page.locator(".axis-title").first.wait_for()
        axes = page.locator(".axis-title").all_text_contents()
        assert (axes[0], axes[-1]) == ("bt", "AP")
        page.get_by_role("tab", name="Scatter Plot").click()
        assert [page.locator(title).text_content() for title in (".xtitle", ".ytitle")] == [
            "bt",
            "AP",
        ]
        plot = page.locator(".js-plotly-plot", has=page.locator(".xtitle"))
        drawn = plot.evaluate("plot => plot.data.flatMap(d => d.x.map((x, n) => [+x, +d.y[n]]))")
        assert sorted(drawn) == sorted([t["bt"], t["val"]["ap"]] for t in swept.result["trials"])
        page.screenshot(path=tmp_path / "compare.png")

        page.goto(printed["verdict"].replace(":5000", f":{port}"))
        page.get_by_text(swept.result["advice"]["sentence"]).wait_for()
        page.screenshot(path=tmp_path / "parent.png")
        page.get_by_role("tab", name="Artifacts").click()
        page.get_by_text("report.html", exact=True).first.click()
        page.frame_locator("iframe").locator("#verdict").wait_for()
        page.screenshot(path=tmp_path / "artifact.png")
