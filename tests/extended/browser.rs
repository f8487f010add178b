//! The HTML report in headless Chromium, which `.ci/chromium.sh` installs.

use std::os::unix::fs::MetadataExt;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::replay::{Folder, TextKernel, arithmetic, assert_has, small_model, streaming};

/// Runs before the page's own scripts, and gives the test's a short way to ask.
const PRELUDE: &str = r#"<script>
const errors = [];
onerror = (message) => errors.push(message);
const all = (selector) => [...document.querySelectorAll(selector)];
const texts = (selector) => all(selector).map((node) => node.textContent);
const cardOf = (title) => all("h3").find((heading) => heading.textContent === title).closest(".card");
</script>"#;

/// Opens the report of `arguments`, and gives what the JavaScript function `probe` returns there.
fn in_browser(folder: &Folder, arguments: &str, probe: &str) -> Value {
    let page = folder.stdout(&format!("{arguments} --html -"));
    let answer = format!(
        r#"<script type="module">
        const answer = {{ value: ({probe})(), errors, requests: performance.getEntriesByType("resource").length }};
        document.body.textContent = "answer:" + [...new TextEncoder().encode(JSON.stringify(answer))] + ":";
        </script>"#
    );
    folder.write("page.html", format!("{page}{PRELUDE}{answer}"));
    let is_root = folder.path().metadata().unwrap().uid() == 0;
    let output = Command::new("chromium")
        .args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"])
        .args(["--disable-background-networking", "--disable-component-update", "--user-data-dir=profile"])
        .args(is_root.then_some("--no-sandbox"))
        .args(["--dump-dom", &format!("file://{}/page.html", folder.path().display())])
        .current_dir(folder.path())
        .output()
        .expect("no chromium on the path: run .ci/chromium.sh");
    let document = String::from_utf8_lossy(&output.stdout);
    let bytes = document.split_once(">answer:").and_then(|(_, rest)| rest.split(':').next());
    let bytes = bytes.unwrap_or_else(|| panic!("the probe failed: {}", String::from_utf8_lossy(&output.stderr)));
    let bytes: Vec<u8> = bytes.split(',').map(|byte| byte.parse().unwrap()).collect();
    let answer: Value = serde_json::from_slice(&bytes).unwrap();
    assert_eq!((&answer["errors"], &answer["requests"]), (&json!([]), &json!(0)));
    answer["value"].clone()
}

#[test]
fn choosing_a_kernel_shows_its_charts_and_its_bank_conflicts() {
    let probe = r##"() => {
        all("#kernels tbody tr")[1].click();
        const sass = () => cardOf("SASS").querySelectorAll("tbody tr").length;
        const before = sass();
        const conflicts = texts(".listing .bad");
        cardOf("Source lines").querySelector("tbody tr").click();
        return { cards: texts("h3"), verdict: texts(".verdict")[0], conflicts, filtered: sass() < before,
                 hash: location.hash, point: cardOf("Roofline").querySelectorAll("circle.mark").length };
    }"##;
    let seen = in_browser(&Folder::empty(), "SAMPLE --cold", probe);
    let cards = ["Stall breakdown", "Memory hierarchy", "Roofline", "Activity over time", "Source lines", "SASS"];
    assert_has(&seen["cards"].to_string(), &cards);
    assert_has(seen["verdict"].as_str().unwrap(), &["bank conflicts"]);
    assert_eq!(seen["conflicts"], json!(vec!["32.0"; 4]));
    assert_eq!(json!([seen["filtered"], seen["hash"], seen["point"]]), json!([true, "#2", 1]));
}

#[test]
fn a_thousand_kernels_can_be_sorted_filtered_and_paged() {
    let mut kernels: Vec<_> = (1..1000).map(|n| TextKernel::new(&format!("step{n}"), 1, 1, arithmetic)).collect();
    kernels.insert(99, TextKernel::new("longest", 64, 8, streaming));
    let probe = r##"() => {
        const names = () => texts("#kernels td.name");
        const [opened, atFirst] = [texts(".signature")[0], names().length];
        while (!all("#kernels .more")[0].hidden) all("#kernels .more")[0].click();
        const paged = names().length;
        all("#kernels th button").find((button) => button.textContent === "Warp instructions").click();
        const greatest = names()[0];
        all("#filter")[0].value = "STEP777";
        all("#filter")[0].dispatchEvent(new Event("input"));
        return [opened, atFirst, paged, greatest, names()];
    }"##;
    assert_eq!(
        in_browser(&Folder::with(&kernels), ".", probe),
        json!(["100. longest", 300, 1000, "longest", ["step777"]])
    );
}

#[test]
fn choosing_a_range_lists_its_kernels_and_shows_the_costliest() {
    let probe = r##"() => {
        const [ranges, ids] = [() => texts("#ranges td.range"), () => texts("#kernels td:first-child").join()];
        const atFirst = ranges();
        all("#ranges tbody tr")[1].click();
        const chosen = [ids(), location.hash, texts("#kernels .tag"), texts("#kernel .notice").length];
        all("#ranges tbody tr")[1].click();
        all("#ranges button.fold")[0].click();
        return [atFirst, chosen, ids(), ranges()];
    }"##;
    let expected = json!([["step", "mlp", "norm"], ["2,3,4", "#2", ["substitute"], 1], "1,2,3,4,5", ["step"]]);
    assert_eq!(in_browser(&small_model(), ".", probe), expected);
}

#[test]
fn markup_in_a_name_stays_text() {
    let names = ["<script>", "</script><img src=x onerror=\"errors.push('ran')\">", "<!--<script>"];
    let folder = Folder::with(&names.map(|name| TextKernel::new(name, 1, 1, streaming).within(&[(name, 1)])));
    let probe = r##"() => {
        all("#kernels tbody tr")[1].click();
        const names = [texts("#kernels td.name"), texts("#kernels td.range")];
        all("#ranges tbody tr").forEach((row) => row.click());
        return [...names, all("img").length];
    }"##;
    assert_eq!(in_browser(&folder, ".", probe), json!([names, names, 0]));
}

#[test]
fn kernels_that_do_nothing_show_no_nan() {
    let folder = Folder::with(&[TextKernel::new("exit", 1, 1, |_| Vec::new())]);
    let probe = r#"() => all("main")[0].outerHTML.match(/NaN|undefined|Infinity|null/g)"#;
    for arguments in [".", ". --max-cycles 1", ". --kernels 2"] {
        assert_eq!(in_browser(&folder, arguments, probe), Value::Null, "{arguments}");
    }
}
