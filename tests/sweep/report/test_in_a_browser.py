import json
import re
import shlex
import shutil

import pytest
from playwright.sync_api import expect

from blursweep import InputError
from sweep.folder.records import Records
from sweep.outputs.finished import open_finished
from sweep.report.__main__ import main as report
from tests.support.browser import browser_page
from tests.support.commands import LEAN_MLFLOW, free_port, server, tiny_recipe
from tests.support.executor import dry_run, sweep_here
from tests.support.images import write
from tests.support.trainers import scripted, sweep_with
from tests.sweep.conftest import ODD_CLASS


def test_the_report_works_offline_and_keeps_names_as_text(swept, tmp_path):
    alone = shutil.copy(swept.folder / "report.html", tmp_path / "report.html")
    with browser_page() as page:
        requests, errors = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: errors.append(message.text))
        page.goto(alone.as_uri())

        expect(page.locator("#advice .sentence")).to_have_text(swept.result["advice"]["sentence"])
        expect(page.locator("#verdict .sentence")).to_have_text(swept.result["verdict"]["sentence"])
        expect(page.locator("#gains [id^=interval]")).to_have_count(1)
        expect(page.locator("#gains")).to_contain_text(re.compile(r"Drop \d+%\s*BT=20"))
        expect(page.locator("dt")).to_have_text(["AP", "BT", "Seed", "Control"])
        expect(page.locator("pre")).to_have_text(swept.result["command"])
        assert f"{ODD_CLASS} boxes" in page.locator("th").all_text_contents()
        expect(page.locator("#verdict tbody tr").first.locator("td").last).to_have_text(
            f"{swept.result['verdict']['gain']:+.2f}"
        )
        assert page.evaluate("document.documentElement.scrollHeight") < 4000
        assert_reads_well(page, tmp_path)

        scores = [float(text) for text in page.locator(".frames figcaption b").all_text_contents()]
        dropped = page.locator(".band").first.locator("figure").count()
        assert scores == sorted(scores) and scores[dropped - 1] < 20 <= scores[dropped]
        page.emulate_media(media="screen")
        crop = page.locator("dialog img").first
        expect(crop).to_be_hidden()
        page.locator(".frames figure > button").first.click()
        assert crop.bounding_box()["width"] == crop.evaluate("image => image.naturalWidth") == 256
        for _ in range(3):
            assert not page.evaluate("document.activeElement.matches('.enlarge, a, summary')")
            page.keyboard.press("Tab")
        page.mouse.click(5, 5)
        expect(page.locator("dialog[open]")).to_have_count(0)
    assert ([url for url in requests if not url.startswith("data:")], errors) == (
        [alone.as_uri()],
        [],
    )


_SMALLEST_TEXT = """Math.min(...[...document.querySelectorAll("svg text")].map(text => {
    const {a, b} = text.getScreenCTM();
    return parseFloat(getComputedStyle(text).fontSize) * Math.hypot(a, b);
}))"""
_TEXT_ASTRAY = """[...document.querySelectorAll("svg")].flatMap(svg => {
    const outer = svg.getBoundingClientRect(), texts = [...svg.querySelectorAll("text")];
    const boxes = texts.map(text => text.getBoundingClientRect());
    const share = (a, b, from, to) => Math.min(a[to], b[to]) - Math.max(a[from], b[from]) > 3;
    const overlap = (a, b) => share(a, b, "left", "right") && share(a, b, "top", "bottom");
    const isAstray = (a, n) => a.left < outer.left - 2 || a.right > outer.right + 2
        || boxes.slice(0, n).some(b => overlap(a, b));
    return texts.filter((_, n) => isAstray(boxes[n], n)).map(text => text.textContent);
})"""
_NUMBERS_ASTRAY = """[...document.querySelectorAll(".enlarge .marked")].flatMap(frame => {
    const outer = frame.getBoundingClientRect();
    const boxes = [...frame.querySelectorAll("b")].map(number => number.getBoundingClientRect());
    const overlap = (a, b) => a.left < b.right - 1 && b.left < a.right - 1
        && a.top < b.bottom - 1 && b.top < a.bottom - 1;
    return boxes.filter((a, n) => a.right > outer.right + 1 || a.bottom > outer.bottom + 1
        || a.height < 13 || boxes.slice(0, n).some(b => overlap(a, b)));
}).length"""
_TABLES_CUT = """[...document.querySelectorAll("table")].filter(
    table => table.getBoundingClientRect().right > document.documentElement.clientWidth).length"""


def assert_reads_well(page, folder):
    """On a desktop, on a dark phone and on paper. The pictures of each stay in `folder`."""
    captions = " ".join(page.locator("caption").all_text_contents())
    numbers = re.findall(r"Table (\d[a-z]?)\. ", captions)
    assert numbers == sorted(set(numbers)) and {number[0] for number in numbers} == set("1234")
    page.emulate_media(media="print")
    assert page.locator("pre").evaluate("folded => folded.checkVisibility()")
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert all(page.evaluate("[...document.images].map(image => image.naturalWidth)"))
    inks = []
    for name, width, media in (
        ("desktop", 1280, "screen"),
        ("phone", 390, "screen"),
        ("paper", 700, "print"),
    ):
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(media=media, color_scheme="light" if name == "desktop" else "dark")
        page.screenshot(path=folder / f"{name}.png")
        assert page.evaluate("document.documentElement.scrollWidth") == width
        assert (page.evaluate(_SMALLEST_TEXT) >= 10.5, page.evaluate(_TEXT_ASTRAY)) == (True, [])
        assert page.evaluate(_NUMBERS_ASTRAY) == 0
        assert name == "phone" or not page.evaluate(_TABLES_CUT)
        assert page.locator(".frames figure > button").first.bounding_box()["width"] >= 160
        assert page.locator("#advice .sure").bounding_box()["y"] < 700
        inks.append(page.locator("svg text").first.evaluate("text => getComputedStyle(text).fill"))
    assert inks[0] == inks[2] != inks[1]


@pytest.mark.slow
def test_every_finding_reads_well_with_many_classes_and_measures(scenes, workplace):
    data = shutil.copytree(scenes, workplace / "data")
    for path in (data / "annotations").iterdir():
        document = json.loads(path.read_text())
        document["categories"] = [{"id": n, "name": f"dish number {n} " * 3} for n in range(30)]
        for number, record in enumerate(document["annotations"]):
            record["category_id"] = number % 30
        write(path, json.dumps(document))
    measures = ("laplacian", "motion")
    result = sweep_here(data, "run", grid="0%:70%:10%", measure=measures, augment=True)
    leader = next(trial for trial in result["trials"] if trial["role"] == "candidate")
    leader = {key: leader[key] for key in ("arm", "measure", "bt")}
    findings = {"helps": (1, 9), "hurts": (-9, -1), "no_clear_effect": (-2, 3), "untested": None}
    with browser_page() as page:
        for finding, ends in findings.items():
            verdict = result["verdict"] | leader | {"finding": finding, "interval": ends}
            if ends:
                own = {"gain": sum(ends) / 2, "low": ends[0], "high": ends[1]}
                verdict |= {"gain": own["gain"], "candidates": [leader | own]}
            write(workplace / "run/result.json", json.dumps(result | {"verdict": verdict}))
            assert report(["run"]) == 0
            page.goto((workplace / "run/report.html").as_uri())
            expect(page.locator("#gains [id^=interval]")).to_have_count(int(bool(ends)))
            (workplace / finding).mkdir()
            assert_reads_well(page, workplace / finding)


@pytest.mark.parametrize("action", ["drop", "keep_all", "restore", "undecided"])
def test_each_kind_of_advice_is_earned_and_reads_well(scenes, sharpened, workplace, action):
    is_bad = {"drop": lambda frame: frame.score < 20, "restore": lambda frame: frame.id % 2}
    trainer = scripted(scenes, is_bad.get(action, lambda frame: False), twins=sharpened)
    options = {"restore": {"grid": "0", "restored": sharpened}, "undecided": {"seeds": 1}}
    result = sweep_with(trainer, scenes, **options.get(action, {}))
    assert result["advice"]["action"] == action
    with browser_page() as page:
        page.goto((workplace / "run/report.html").as_uri())
        expect(page.locator(f"#advice.{action} b").first).to_have_text(result["advice"]["headline"])
        assert ("screening, not counted" in page.content()) == (action != "undecided")
        expect(page.locator(".command")).to_have_text([*filter(None, [result["advice"]["next"]])])
        assert_reads_well(page, workplace)


def test_many_boxes_in_one_corner_can_be_read_on_a_phone_and_on_paper(swept, copied_run, tmp_path):
    run = open_finished(copied_run)
    box = {"category_id": 1, "bbox": [200, 210, 50, 40], "score": 0.999}
    crowd = [box | {"image_id": frame.id} for frame in run.dataset.splits["val"] for _ in range(40)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Records, "predictions", lambda self, split: crowd)
        assert report([str(copied_run)]) == 0
    with browser_page() as page:
        page.goto((copied_run / "report.html").as_uri())
        assert_reads_well(page, tmp_path)
        page.emulate_media(media="screen")
        found = page.locator(".examples figure > div").nth(1)
        expect(found.locator("> ol li")).to_have_count(40)
        found.locator(".enlarge").click()
        assert found.locator("dialog .marked").bounding_box()["width"] >= 720


def test_a_dry_run_writes_the_contact_sheet_and_replaces_only_its_own(scenes, tmp_path):
    options = {"data": scenes, "grid": "0,20", "recipe": tiny_recipe(), "out": tmp_path / "run"}
    for _ in range(2):
        dry_run(sheet=tmp_path / "frames.html", **options)
    assert "BT=20 drops these" in (tmp_path / "frames.html").read_text()
    assert [path.name for path in tmp_path.iterdir()] == ["frames.html"]
    with pytest.raises(InputError, match="never replaced"):
        dry_run(sheet=write(tmp_path / "mine.html", "<html>"), **options)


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
        for name in ("BT=0 seed 0", "BT=20 seed 1"):
            page.get_by_role("link", name=name, exact=True).wait_for()
        page.locator(".ag-header-select-all:visible input").first.check()
        page.screenshot(path=tmp_path / "trials.png")

        page.get_by_role("button", name="Compare", exact=True).click()
        page.get_by_text("Comparing 6 Runs").wait_for()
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
        filtered = (trial for trial in swept.result["trials"] if trial["arm"] == "filtered")
        assert sorted(drawn) == sorted([trial["bt"], trial["val"]["ap"]] for trial in filtered)
        page.screenshot(path=tmp_path / "compare.png")

        page.goto(printed["verdict"].replace(":5000", f":{port}"))
        page.get_by_text(swept.result["advice"]["sentence"]).wait_for()
        page.screenshot(path=tmp_path / "parent.png")
        note = page.get_by_text(swept.result["advice"]["sentence"]).bounding_box()
        assert note["x"] + note["width"] <= page.viewport_size["width"]
        link = page.get_by_role("link", name="The trial that was saved").get_attribute("href")
        assert link.startswith("#/experiments/")
        page.get_by_role("tab", name="Artifacts").click()
        page.get_by_text("report.html", exact=True).first.click()
        page.frame_locator("iframe").locator("#advice").wait_for()
        page.screenshot(path=tmp_path / "artifact.png")
