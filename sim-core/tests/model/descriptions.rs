//! Reading and changing GPU descriptions.

use warpline_sim_core::Gpu;

fn refusal(text: &str) -> String {
    Gpu::from_toml(text).unwrap_err().to_string()
}

#[test]
fn every_preset_reads_back_from_its_own_text() {
    for name in Gpu::preset_names() {
        let gpu = Gpu::preset(name).unwrap();
        assert_eq!((gpu.name(), Gpu::from_toml(&gpu.to_toml()).unwrap()), (name, gpu.clone()));
    }
}

#[test]
fn every_parameter_of_a_preset_names_its_source() {
    for name in Gpu::preset_names() {
        let sections = Gpu::preset_text(name).unwrap().lines().skip_while(|line| !line.starts_with('['));
        for line in sections.filter(|line| line.contains('=')) {
            assert!(line.split_once(" # ").is_some_and(|(_, source)| source.len() > 2), "{name}: {line}");
        }
    }
}

#[test]
fn a_description_of_format_version_1_opens_whole() {
    let text = include_str!("version-1.toml");
    let written = Gpu::from_toml(text).unwrap().to_toml();
    for line in text.lines().filter(|line| !line.starts_with("format_version")) {
        assert!(written.lines().any(|kept| kept == line), "{line}");
    }
}

#[test]
fn a_base_supplies_the_keys_that_are_not_given() {
    let gpu = Gpu::from_toml("base = \"v100\"\n[sm]\ncount = 84\n").unwrap();
    assert_eq!((gpu.number("sm.count"), gpu.number("l2.size_kib")), (Some(84.0), Some(6144.0)));
    assert_eq!(gpu.checked_against(), None);
}

#[test]
fn line_ends_a_byte_order_mark_and_tabs_change_nothing() {
    let text = Gpu::preset_text("h100").unwrap();
    let resaved = format!("\u{feff}{}", text.replace('\n', "\r\n\r\n").replace(" = ", "\t=\t"));
    assert_eq!(Gpu::from_toml(&resaved).unwrap(), Gpu::preset("h100").unwrap());
}

#[test]
fn an_unknown_key_gets_its_line_and_a_suggestion() {
    let message = refusal("base = \"h100\"\n\n[l2]\nsize_kb = 4096\n");
    assert!(message.starts_with("line 4: unknown key `l2.size_kb`; did you mean `l2.size_kib`?"), "{message}");
    let whole = Gpu::preset_text("h100").unwrap().replace("sub_cores", "subcores");
    assert!(refusal(&whole).contains("did you mean `sm.sub_cores`?"));
}

#[test]
fn a_missing_key_a_newer_format_and_bad_syntax_are_named() {
    let text = Gpu::preset_text("h100").unwrap();
    assert!(refusal(&text.replace("gpcs = 8", "")).contains("`sm.gpcs` is missing"));
    assert!(refusal(&text.replace("format_version = 1", "format_version = 99")).contains("upgrade Warpline"));
    assert!(refusal("base = \"h100\"\n[sm\n").starts_with("line 2:"));
}

#[test]
fn a_bad_value_says_what_would_do() {
    let gpu = Gpu::preset("h100").unwrap();
    for (key, value, remedy) in [
        ("sm.count", "0", "from 1 to 2048"),
        ("sm.count", "20k", "a whole number"),
        ("l1.latency_cycles", "-5", "from 0 to"),
        ("sm.clock_mhz", "nan", "from 1 to"),
        ("sm.scheduler", "gt0", "did you mean `gto`?"),
        ("l2.slices", "81", "a multiple of `l2.partitions`"),
        ("shared.banks", "24", "a power of two"),
    ] {
        let message = gpu.with([(key, value)]).unwrap_err().to_string();
        assert!(message.contains(remedy), "{message}");
    }
}

#[test]
fn changes_are_checked_together() {
    let gpu = Gpu::preset("h100").unwrap().with([("l2.slices", "81"), ("l2.partitions", "1")]).unwrap();
    assert_eq!(gpu.number("l2.slices"), Some(81.0));
}

#[test]
fn dram_slows_down_only_once_l2_no_longer_keeps_up_with_it() {
    let gb_per_s = |mhz| {
        let peaks = Gpu::preset("v100").unwrap().with([("l2.clock_mhz", mhz)]).unwrap().peaks();
        (peaks.dram_bytes * peaks.clock_mhz / 1000.0).round()
    };
    assert_eq!(["1380", "1050", "525"].map(gb_per_s), [900.0, 900.0, 450.0]);
}

#[test]
fn energies_that_name_no_clock_or_size_hold_for_those_of_their_description() {
    let stored = Gpu::from_toml(include_str!("version-1.toml")).unwrap();
    let changed = stored.with([("l2.size_kib", "2x"), ("sm.clock_mhz", "0.5x")]).unwrap();
    assert_eq!(changed.number("energy.at_l2_kib"), stored.number("l2.size_kib"));
    assert_eq!(changed.number("energy.at_clock_mhz"), stored.number("sm.clock_mhz"));
    assert_eq!(changed.energy_source(), None);
}
