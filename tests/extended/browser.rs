//! The HTML pages in a real browser.

use serde_json::{Value, json};

use crate::chromium::Page;
use crate::support::replay::{Folder, TextKernel, arithmetic, assert_has, items, load_and_use, small_model, streaming};

const CHOSEN: &str = r#"texts(".signature")[0]"#;
const NAMES: &str = r##"texts("#kernels td.name [title]:not(.tag)")"##;

fn row(table: &str, index: usize) -> String {
    format!(r#"all("{table} tbody tr")[{index}]"#)
}

#[test]
fn choosing_a_kernel_shows_its_charts_and_its_bank_conflicts() {
    let folder = Folder::empty();
    let mut page = Page::open(&folder, "SAMPLE --what-if");
    page.click(&row("#kernels", 1));
    let cards = ["Stall breakdown", "Memory hierarchy", "Roofline", "Activity over time", "Source lines", "SASS"];
    assert_has(&page.ask(r#"texts("h3")"#).to_string(), &cards);
    assert_has(
        &page.ask(r#"texts(".verdict")"#).to_string(),
        &["Limited by bank conflicts", "× with no bank conflicts"],
    );
    assert_has(&page.ask(r##"texts("#gains tbody tr")[0]"##).to_string(), &["transpose_naive", "coalesced accesses"]);
    assert_has(&page.ask(r##"texts("#kernels .legend")"##).to_string(), &["long_scoreboard", "mio_throttle"]);
    assert_has(&page.ask(r#"cardOf("Energy").textContent"#).to_string(), &["J at ", "shared memory", "active SMs"]);
    assert_has(&page.ask(r##"texts("#energy")"##).to_string(), &["energies of the H200", "board"]);
    assert_eq!(page.ask(r#"texts(".listing .bad")"#), json!(vec!["32.0"; 4]));
    assert_eq!(page.ask(r#"cardOf("Roofline").querySelectorAll("circle.mark").length"#), 1);

    let instructions = r#"cardOf("SASS").querySelectorAll("tbody tr").length"#;
    let before = page.ask(instructions).as_u64();
    page.click(r#"cardOf("Source lines").querySelector("tbody tr")"#);
    assert!(page.ask(instructions).as_u64() < before);
}

#[test]
fn keys_work_on_a_row_and_back_returns_to_the_earlier_kernel() {
    let folder = Folder::empty();
    let mut page = Page::open(&folder, "SAMPLE");
    page.ask(r#"window.cancelled = []; addEventListener("keydown", (key) => key.defaultPrevented && cancelled.push(key.key))"#);
    page.click(&row("#kernels", 1));
    page.press("Tab", 9);
    assert_eq!(page.ask(&format!("document.activeElement === {}", row("#kernels", 2))), true);
    page.press("Enter", 13);
    assert_eq!(page.ask(CHOSEN), "3. transpose_tiled<1>");
    page.press("f", 70);
    page.press("PageDown", 34);
    assert_eq!(page.ask("until(() => scrollY > 0).then(() => cancelled)"), json!([]));

    for (hash, expected) in [("#2", "2. transpose_tiled<0>"), ("", "1. transpose_naive")] {
        page.ask(r#"new Promise((done) => (addEventListener("hashchange", done), history.back()))"#);
        assert_eq!(page.ask(&format!("[location.hash, {CHOSEN}]")), json!([hash, expected]));
    }
}

/// Nothing reaches beyond its box or the window, and no chart has shrunk its text.
#[track_caller]
fn assert_fits(page: &mut Page) {
    let faults = r#"
        const overflows = (node) => node.scrollWidth > node.clientWidth + 1;
        const size = (text) => parseFloat(getComputedStyle(text).fontSize) * text.ownerSVGElement.getScreenCTM().a;
        [...all("html, .card, .scroll, td").filter(overflows), ...all("svg text").filter((text) => size(text) < 8.5)]
            .map((node) => `${innerWidth}: ${node.outerHTML.slice(0, 200)}`)"#;
    for width in [420, 800, 1280] {
        page.resize(width);
        assert_eq!(page.ask(faults), json!([]));
    }
}

#[test]
fn every_figure_is_in_view_in_narrow_and_wide_windows() {
    let folder = Folder::empty();
    let mut page = Page::open(&folder, "SAMPLE --what-if");
    page.click(r#"all("summary")[0]"#);
    assert_fits(&mut page);

    let kernel = TextKernel::new(&"a_name_without_spaces".repeat(9), 8, 8, streaming);
    let kernel = kernel.within(&[(&"a_long_range".repeat(9), 1)]);
    let folder = Folder::with(&[kernel.clone(), TextKernel { stream: 2, ..kernel }]);
    assert_fits(&mut Page::open(&folder, "."));
}

#[test]
fn a_thousand_kernels_can_be_sorted_filtered_and_paged() {
    let mut kernels: Vec<_> = (1..1000).map(|n| TextKernel::new(&format!("step{}", n % 8), 1, 1, arithmetic)).collect();
    kernels.insert(899, TextKernel::new("longest", 64, 8, streaming));
    let folder = Folder::with(&kernels);
    let mut page = Page::open(&folder, ".");
    let is_in_view = r##"isInView(all("#kernels .chosen")[0])"##;
    assert_eq!(page.ask(&format!("[{CHOSEN}, {is_in_view}]")), json!(["900. longest", true]));
    let rows = r##"for (const button of all("#kernels .earlier, #kernels .more")) while (!button.hidden) button.click();
                   all("#kernels tbody tr").length"##;
    assert_eq!(page.ask(rows), 1000);

    let mut filter = |text: &str| {
        page.ask(&format!(
            r##"const input = all("#filter")[0]; input.value = "{text}"; input.dispatchEvent(new Event("input"));
                [texts("#matches")[0], all("#kernels .chosen").some(isInView)]"##
        ))
    };
    assert_eq!([filter("STEP7"), filter("")], [json!(["125 of 1,000", false]), json!(["1,000 of 1,000", true])]);
    page.click(r##"all("#kernels th button").find((button) => button.textContent === "Warp instructions")"##);
    assert_eq!(page.ask(NAMES)[0], "longest");

    assert_eq!(
        page.ask(r##"texts("#functions tbody tr td:nth-child(2)").join()"##),
        "125,125,125,125,125,125,125,124,1"
    );
    page.click(&row("#functions", 0));
    assert_eq!(page.ask(&format!(r##"[new Set({NAMES}).size, texts("#matches")[0]]"##)), json!([1, "125 of 1,000"]));
}

#[test]
fn a_point_or_a_long_listing_brings_its_row_into_view() {
    fn long(warp: u64) -> Vec<String> {
        let filler = vec!["1 R3 FFMA 3 R3 R9 R1 0".to_owned(); 4000];
        [filler.clone(), streaming(warp), filler].concat()
    }
    let mut kernels = vec![TextKernel::new("short", 1, 1, arithmetic); 40];
    kernels[0] = TextKernel::new("wide", 64, 8, streaming);
    kernels[20] = TextKernel::new("long", 1, 1, long);
    kernels[39] = TextKernel::new("scattered", 64, 8, |warp| load_and_use(4096 * warp, 128));
    let folder = Folder::with(&kernels);
    let mut page = Page::open(&folder, ". --cold");
    page.click(&row("#kernels", 20));
    let costliest = r#"const row = cardOf("SASS").querySelector(".chosen"); [row.cells[0].textContent, isInView(row)]"#;
    let result = folder.json(". --cold --detail");
    let instructions = items(&result["kernels"][20]["instructions"]);
    let pc = instructions.iter().rev().max_by_key(|it| it["warp_cycles"].as_u64()).unwrap()["pc"].as_u64().unwrap();
    assert_eq!((pc > 16 * 3000, page.ask(costliest)), (true, json!([format!("{pc:x}"), true])));

    page.click(&row("#kernels", 0));
    page.click(r#"all("circle.other").find((point) => point.textContent.startsWith("40."))"#);
    let seen = format!(r##"[{CHOSEN}, isInView(all("#kernels .chosen")[0]), scrollY > 0]"##);
    assert_eq!(page.ask(&seen), json!(["40. scattered", true, true]));
}

#[test]
fn the_timeline_shows_overlap_and_copies() {
    let kernels = [3, 5].map(|stream| TextKernel { stream, ..TextKernel::new("read", 8, 8, streaming) });
    let folder = Folder::with(&kernels);
    folder.edit("kernelslist.g", "kernel-1", "MemcpyHtoD,0x100000,1200\nkernel-1");
    let mut page = Page::open(&folder, ".");
    assert_has(&page.ask(r##"texts("#timeline text")"##).to_string(), &["stream 0 copies", "stream 3", "stream 5"]);
    let overlap = r##"const [, a, b] = all("#timeline rect").map((slice) => slice.getBBox());
                      [a.y < b.y, b.x < a.x + a.width, texts("#functions td:nth-child(4)")[0]]"##;
    assert_eq!(page.ask(overlap), json!([true, true, "100.0%"]));
    page.click(r##"all("#timeline rect")[2]"##);
    assert_eq!(page.ask(CHOSEN), "2. read");
}

#[test]
fn a_histogram_holds_a_mean_beyond_its_buckets() {
    let folder = Folder::with(&[TextKernel::new("read", 64, 8, streaming)]);
    let mut page = Page::open(&folder, ". --cold --set dram.bandwidth_gb_per_s=5");
    let seen = r#"const figure = all(".histograms figure").find((figure) => figure.textContent.includes("from DRAM"));
                  const mean = figure.querySelector(".mean").x1.baseVal.value;
                  [figure.querySelector(".open").getBBox().x < mean, mean < figure.clientWidth]"#;
    assert_eq!(page.ask(seen), json!([true, true]));
}

#[test]
fn choosing_a_range_lists_its_kernels_and_shows_the_costliest() {
    let folder = small_model();
    let mut page = Page::open(&folder, ".");
    let (ranges, ids) = (r##"texts("#ranges td.range")"##, r##"texts("#kernels td:first-child").join()"##);
    assert_eq!(page.ask(ranges), json!(["step", "mlp", "norm"]));
    page.click(&row("#ranges", 1));
    let chosen = format!(r##"[{ids}, location.hash, texts("#kernels .tag"), texts("#kernel .notice").length]"##);
    assert_eq!(page.ask(&chosen), json!(["2,3,4", "#2", ["substitute"], 1]));
    page.click(&row("#ranges", 1));
    page.click(r##"all("#ranges button.fold")[0]"##);
    assert_eq!(page.ask(&format!("[{ids}, {ranges}]")), json!(["1,2,3,4,5", ["step"]]));
}

#[test]
fn markup_in_a_name_stays_text() {
    let names = ["<script>", "</script><img src=x onerror=\"fail()\">", "<!--<script>", "__proto__"];
    let folder = Folder::with(&names.map(|name| TextKernel::new(name, 1, 1, streaming).within(&[(name, 1)])));
    let mut page = Page::open(&folder, ".");
    assert_eq!(page.ask(&format!(r##"[{NAMES}, texts("#kernels td.range")]"##)), json!([names, names]));
    assert_eq!(page.ask(r##"all("#ranges tbody tr").forEach((row) => row.click()); all("img").length"##), 0);
}

#[test]
fn kernels_that_do_nothing_show_no_nan() {
    let folder = Folder::with(&[TextKernel::new("exit", 1, 1, |_| Vec::new())]);
    for arguments in [". --what-if", ". --max-cycles 1", ". --kernels 2"] {
        let found =
            Page::open(&folder, arguments).ask(r#"all("main")[0].outerHTML.match(/NaN|undefined|Infinity|null/g)"#);
        assert_eq!(found, Value::Null, "{arguments}");
    }
}

#[test]
fn the_correlation_links_its_points_with_sortable_rows_and_keeps_those_at_zero() {
    let folder =
        Folder::with(&(0..40).map(|n| TextKernel::new(&format!("k{n}"), 1, 1, arithmetic)).collect::<Vec<_>>());
    let rows: String = (0..40).map(|n| format!("k{n},{},{}\n", 5000 + 300 * n, 10 + n)).collect();
    folder.write("hardware.csv", format!("Kernel Name,gpc__cycles_elapsed.max,dram__sectors_write.sum\n{rows}"));
    let mut page = Page::open(&folder, "correlate .");
    assert_eq!(page.ask(r#"all(".plot").map((plot) => plot.querySelectorAll(".linked").length)"#), json!([40, 40]));
    assert_has(&page.ask(r#"texts(".plot text")"#).to_string(), &["model (zero for 40 of 40)"]);

    page.click(r#"all(".plot .linked")[0]"#);
    let seen = r#"const row = document.activeElement; [row.cells[0].textContent.endsWith(" k0"), isInView(row)]"#;
    assert_eq!(page.ask(seen), json!([true, true]));
    page.click(r#"all("tr.chosen")[0].closest("table").querySelectorAll("th button")[1]"#);
    assert_eq!(page.ask(r#"all("tr.chosen")[0].closest("tbody").rows[0].cells[1].textContent"#), "16,700");
    assert_fits(&mut page);
}
