//! Whether a trace and a profile mean the same function. Each profiler spells names in its own way.

use std::sync::LazyLock;

use regex_lite::Regex;

use crate::io::text::{demangle, outside, short_name};

/// Two mangled names must be equal. Otherwise the bare names must be.
pub(super) fn is_same_function(traced: &str, profiled: &str) -> bool {
    let are_mangled = traced.starts_with("_Z") && profiled.starts_with("_Z");
    // Nsight Systems shortens long names in its columns.
    match profiled.strip_suffix('…') {
        Some(start) if are_mangled => traced.starts_with(start),
        Some(start) if !start.contains(['<', '(']) => short_name(traced).contains(&bare_name(start)),
        _ => traced == profiled || (!are_mangled && bare_name(traced) == bare_name(profiled)),
    }
}

/// A function's name without its return type, namespaces, template arguments and parameters.
pub(super) fn bare_name(name: &str) -> String {
    let name = outside(&short_name(name), "<([", ">)]");
    // Nsight Systems can put an NVTX range and a slash in front.
    name.trim_end().rsplit([' ', ':', '/']).next().unwrap_or_default().to_owned()
}

/// Spellings that tell apart functions with one bare name: first with the template arguments, and then with the
/// parameters too. They leave out what demanglers disagree about, such as `(bool)1` for `true` and `4u` for `4`.
pub(super) fn spellings(name: &str) -> [String; 2] {
    static NOISE: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"^void |\(anonymous namespace\)::|<?unnamed>::|\([\w: ]+\)(-?\d+)|\b(\d+)[ul]+\b|\bconst\b|\s";
        Regex::new(pattern).expect("the pattern is valid")
    });
    let plain = NOISE.replace_all(&demangle(name), "$1$2").replace("true", "1").replace("false", "0");
    [outside(&plain, "(", ")"), plain]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_matches_however_the_profiler_spells_it() {
        let names = [
            "vecAdd",
            "void vecAdd<float>(T1 *, T1 *, T1 *, int)",
            "void vecAdd<float>(float*) [112]",
            "step/void vecAdd<float>(float *, fl…",
            "void vecA…",
            "_Z6vecAddIf…",
        ];
        assert!(names.iter().all(|name| is_same_function("_Z6vecAddIfEvPT_S1_S1_i", name)));
        assert!(is_same_function(
            "_ZN2at12_GLOBAL__N_14poolIfEEvi",
            "void at::<unnamed>::pool<(bool)1, f<(int)2>>(int)"
        ));
    }

    #[test]
    fn similar_names_do_not_match() {
        assert!(!is_same_function("_Z6KernelPi", "Kernel2"));
        assert!(!is_same_function("_Z6vecAddIfEvPT_S1_S1_i", "_Z6vecAddIdEvPT_S1_S1_i"));
    }

    #[test]
    fn template_arguments_and_parameters_are_spelt_alike() {
        let traced = spellings("_Z4tileILj4ELb1EEvPKf");
        assert_eq!(traced, ["tile<4,1>", "tile<4,1>(float*)"]);
        assert_eq!(traced, spellings("void tile<(unsigned int)4, (bool)1>(const float *)"));
    }
}
