// The notation of the lists of calls. `build.rs` and a test include this file.

/// The names that a word stands for: `a{b,c}{,d}` gives `ab`, `abd`, `ac` and `acd`.
fn expand(word: &str) -> Vec<String> {
    let Some((start, rest)) = word.split_once('{') else { return vec![word.to_owned()] };
    let (choices, end) = rest.split_once('}').expect("each brace is closed");
    choices.split(',').flat_map(|choice| expand(&format!("{start}{choice}{end}"))).collect()
}
