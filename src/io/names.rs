//! Kernels' names, shortened to what tells them apart.
//!
//! A library launches one generic kernel with many functors, so its names run to hundreds of characters and differ
//! somewhere in the middle. Cutting them at a fixed length would leave only what they have in common.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::LazyLock;

use regex_lite::Regex;

use super::text::{demangle, outside, short_name, shorten};

/// Words that say little about what a kernel does.
const COMMONPLACE: [&str; 13] = [
    "array", "bool", "char", "const", "double", "false", "float", "lambda", "long", "short", "true", "unsigned", "void",
];

/// A different name for each of a set of functions.
pub(crate) struct ShortNames(HashMap<String, String>);

impl ShortNames {
    /// Names the functions with these `mangled` names, which may repeat, in about `width` characters each.
    pub(crate) fn new<'a>(mangled: impl IntoIterator<Item = &'a str>, width: usize) -> Self {
        let functions: Vec<_> = BTreeSet::from_iter(mangled).into_iter().map(Function::new).collect();
        let mut families = BTreeMap::<&str, Vec<&Function>>::new();
        let mut users = HashMap::<&str, usize>::new();
        for function in &functions {
            families.entry(function.stem()).or_default().push(function);
            function.words.iter().for_each(|word| *users.entry(word).or_default() += 1);
        }
        let stems: Vec<_> = families.keys().copied().collect();
        let (mut names, mut namesakes) = (HashMap::new(), HashMap::<String, u32>::new());
        for (place, family) in families.values().enumerate() {
            for function in family {
                let rivals: Vec<_> = family.iter().copied().filter(|other| other.mangled != function.mangled).collect();
                let name = function.whole(&rivals, width).unwrap_or_else(|| {
                    function.excerpt(&rivals, &users, width, |width| cut_stem(&stems, place, width))
                });
                let name = match *namesakes.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1) {
                    1 => name,
                    number => format!("{name} #{number}"),
                };
                names.insert(function.mangled.to_owned(), name);
            }
        }
        Self(names)
    }

    /// The name of a function in the set. Any other keeps its mangled name.
    pub(crate) fn get<'a>(&'a self, mangled: &'a str) -> &'a str {
        self.0.get(mangled).map_or(mangled, String::as_str)
    }
}

/// A kernel's name with its template arguments, but without namespaces, parameters and the details of lambdas.
pub(crate) fn plain_name(mangled: &str) -> String {
    static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        let namespaces = r"(?:(?:[A-Za-z_]\w*|\(anonymous namespace\))::)+([A-Za-z_])";
        let lambdas = r"(?:\{lambda#\d+\}::operator[^:]*::)*\{lambda#\d+\}";
        [namespaces, lambdas].map(|pattern| Regex::new(pattern).expect("the pattern is valid"))
    });
    let ([namespaces, lambdas], name) = (&*PATTERNS, short_name(mangled));
    if name == mangled {
        return name;
    }
    let name = outside(&namespaces.replace_all(&name, "$1"), "(", ")");
    lambdas.replace_all(&name, "lambda").replace(" >", ">")
}

struct Function<'a> {
    mangled: &'a str,
    /// Its plain name, then that with namespaces, and then with the parameters too.
    spellings: [String; 3],
    /// The identifiers and numbers of the longest spelling, in order.
    sequence: Vec<String>,
    words: HashSet<String>,
}

impl<'a> Function<'a> {
    fn new(mangled: &'a str) -> Self {
        let spellings = [plain_name(mangled), short_name(mangled), demangle(mangled)];
        let sequence: Vec<_> = words(&spellings[2]).map(String::from).collect();
        Self { mangled, words: sequence.iter().cloned().collect(), sequence, spellings }
    }

    /// What comes before its template arguments. Functions that share it are rivals.
    fn stem(&self) -> &str {
        self.spellings[0].split('<').next().unwrap_or_default()
    }

    /// The shortest spelling that no rival has, if it fits.
    fn whole(&self, rivals: &[&Self], width: usize) -> Option<String> {
        let is_own = |&form: &usize| rivals.iter().all(|rival| rival.spellings[form] != self.spellings[form]);
        let spelling = &self.spellings[(0..self.spellings.len()).find(is_own).unwrap_or(0)];
        (spelling.chars().count() <= width).then(|| spelling.clone())
    }

    /// `stem<word, word…>`, with the words that set it apart from `rivals`, and then the rarest others that fit.
    /// `users` says how many functions have each word, and `stem` gives the stem in a given width.
    fn excerpt(
        &self,
        rivals: &[&Self],
        users: &HashMap<&str, usize>,
        width: usize,
        stem: impl Fn(usize) -> String,
    ) -> String {
        let arguments = &self.spellings[0][self.stem().len()..];
        let mut telling: Vec<_> = words(arguments).filter(|word| is_telling(word)).collect();
        telling.sort_by_key(|word| users.get(word));
        let mut chosen = self.differences(rivals, &telling);
        if chosen.is_empty() && arguments.is_empty() {
            return stem(width);
        }
        let length = |words: &[&str]| words.iter().map(|word| word.chars().count() + ", ".len()).sum::<usize>() + 1;
        for word in telling {
            // A stem that many share says less than a second word does.
            let kept = if chosen.len() < 2 && rivals.len() > 2 { 2 * width / 5 } else { width };
            let fits = self.stem().chars().count().min(kept) + length(&chosen) + length(&[word]) <= width + 1;
            if (fits || chosen.is_empty() && !rivals.is_empty()) && !chosen.contains(&word) {
                chosen.push(word);
            }
        }
        chosen.sort_by_key(|word| self.sequence.iter().position(|other| other == word));
        let stem = stem(width.saturating_sub(length(&chosen)).max(width / 3));
        let room = width.saturating_sub(stem.chars().count() + "<>".len());
        format!("{stem}<{}>", shorten(&format!("{}…", chosen.join(", ")), room))
    }

    /// A few words, of which each rival lacks one, or has another in its place. The first of `preferred` are tried first.
    fn differences<'s>(&'s self, rivals: &[&Self], preferred: &[&'s str]) -> Vec<&'s str> {
        let (mut rivals, mut chosen) = (rivals.to_vec(), Vec::new());
        for &word in preferred {
            let before = rivals.len();
            rivals.retain(|rival| rival.words.contains(word));
            chosen.extend((rivals.len() < before).then_some(word));
        }
        for (place, word) in self.sequence.iter().enumerate() {
            let before = rivals.len();
            rivals.retain(|rival| rival.sequence.get(place) == Some(word));
            chosen.extend((rivals.len() < before).then_some(word.as_str()));
        }
        chosen
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

fn is_telling(word: &str) -> bool {
    word.len() > 3 && !word.starts_with(|c: char| c.is_ascii_digit()) && !COMMONPLACE.contains(&word)
}

/// One of the sorted `stems` in `width` characters: its start, and the part at which it departs from its neighbours.
fn cut_stem(stems: &[&str], place: usize, width: usize) -> String {
    let stem: Vec<char> = stems[place].chars().collect();
    let neighbours = [place.wrapping_sub(1), place + 1].into_iter().filter_map(|place| stems.get(place));
    let shared = neighbours.map(|other| other.chars().zip(&stem).take_while(|(a, b)| a == *b).count()).max();
    let Some(shared) = shared.filter(|&shared| stem.len() > width && shared + 2 >= width) else {
        return shorten(stems[place], width).into_owned();
    };
    let (start, rest) = (width / 3, width - width / 3);
    let resume = shared.saturating_sub(rest / 2).min(stem.len() + 1 - rest).max(start);
    let text: String = stem[..start].iter().chain(&['…']).chain(&stem[resume..]).collect();
    shorten(&text, width).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shortened<const N: usize>(mangled: [&str; N], width: usize) -> [String; N] {
        let names = ShortNames::new(mangled, width);
        mangled.map(|name| names.get(name).to_owned())
    }

    /// `library::detail::generic_kernel<ARGUMENTS>(int*)`.
    fn generic(arguments: &str) -> String {
        format!("_ZN7library6detail14generic_kernelI{arguments}EEvPi")
    }

    #[test]
    fn a_name_that_fits_loses_only_its_namespaces() {
        let names = shortened(["_ZN2at12_GLOBAL__N_14normIN3c104HalfELi4EEEvi", "a::b(c)"], 40);
        assert_eq!(names, ["norm<Half, 4>", "a::b(c)"]);
    }

    #[test]
    fn a_lambda_is_known_by_the_function_that_holds_it() {
        assert_eq!(plain_name(&generic("ZZN2at4copyEiENKUlvE1_clEvEUlfE_")), "generic_kernel<copy::lambda>");
    }

    #[test]
    fn namespaces_and_parameters_stay_where_nothing_else_differs() {
        assert_eq!(shortened(["_ZN1a4fillEPi", "_ZN1b4fillEPi"], 40), ["a::fill", "b::fill"]);
        assert_eq!(shortened(["_Z4fillPi", "_Z4fillPf"], 40), ["fill(int*)", "fill(float*)"]);
    }

    #[test]
    fn long_names_keep_the_arguments_that_differ() {
        let name = |rest| generic(&format!("31launch_policy_for_one_dimension{rest}"));
        let [produce, narrow, wide] = ["7ProduceLi4E", "7ConsumeLi4E", "7ConsumeLi8E"].map(name);
        assert_eq!(
            shortened([&produce, &narrow, &wide], 40),
            ["generic_kernel<Produce…>", "generic_kernel<Consume, 4…>", "generic_kernel<Consume, 8…>"]
        );
    }

    #[test]
    fn a_long_name_without_arguments_keeps_the_part_that_differs() {
        let [a, b] = ["64x64", "128x64"].map(|tile| format!("sm90_gemm_f16f16_f16f32_tn_n_tile{tile}_stage3_execute"));
        assert_eq!(shortened([&a, &b], 30), ["sm90_gemm_…_tn_n_tile64x64_st…", "sm90_gemm_…_tn_n_tile128x64_s…"]);
    }

    #[test]
    fn names_differ_at_any_width() {
        let flags = (0..16).map(|n| (0..4).map(|bit| format!("Lb{}E", n >> bit & 1)).collect::<String>());
        let mangled: Vec<_> = flags.map(|flags| generic(&flags)).chain(["é".repeat(9), "é".repeat(10)]).collect();
        for width in 0..50 {
            let names = ShortNames::new(mangled.iter().map(String::as_str), width);
            assert_eq!(mangled.iter().map(|name| names.get(name)).collect::<HashSet<_>>().len(), mangled.len());
        }
    }
}
