//! Running `replay`, on traces that a test spells out in Accel-Sim's text format.

use std::collections::HashMap;
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::{Value, json};
use tempfile::TempDir;

/// The bundled trace of three ways to transpose a matrix.
pub fn sample() -> PathBuf {
    super::repository().join("trace-samples/traces/transpose.wtrace")
}

/// For a warp's number in the grid, its instructions but the `EXIT`, from the destinations to the addresses.
pub type Body = fn(u64) -> Vec<String>;

/// A launch whose warps all run the same straight code. Each two instructions share a source line.
#[derive(Clone)]
pub struct TextKernel {
    pub name: String,
    pub blocks: u64,
    pub warps: u64,
    pub stream: u64,
    pub body: Body,
    pub is_substitute: bool,
    /// The name and the instance of each NVTX range.
    pub ranges: Vec<(String, u64)>,
}

impl TextKernel {
    pub fn new(name: &str, blocks: u64, warps: u64, body: Body) -> Self {
        Self { name: name.to_owned(), blocks, warps, stream: 0, body, is_substitute: false, ranges: Vec::new() }
    }

    pub fn within(self, ranges: &[(&str, u64)]) -> Self {
        Self { ranges: ranges.iter().map(|&(name, instance)| (name.to_owned(), instance)).collect(), ..self }
    }

    fn text(&self, id: usize) -> String {
        let Self { name, blocks, warps, stream, body, is_substitute, ranges } = self;
        let mut text = format!(
            "-kernel name = {name}\n-kernel id = {id}\n-grid dim = ({blocks},1,1)\n-block dim = ({},1,1)\n\
             -shmem = 4096\n-nregs = 16\n-binary version = 90\n-cuda stream id = {stream}\n\
             -shmem base_addr = 0x00007f0002000000\n-local mem base_addr = 0x00007f0000000000\n\
             -accelsim tracer version = 5\n-enable lineinfo = 1\n",
            32 * warps
        );
        if *is_substitute || !ranges.is_empty() {
            let origin = json!({"is_substitute": is_substitute, "ranges": ranges});
            let note = json!({"context": 0, "parameter_bytes": 0, "caveats": [], "origin": origin});
            writeln!(text, "-warpline launch = {note}").unwrap();
        }
        text += "\n";
        for block in 0..*blocks {
            writeln!(text, "#BEGIN_TB\nthread block = {block},0,0").unwrap();
            for warp in 0..*warps {
                let instructions = [body(block * warps + warp), vec!["0 EXIT 0 0".to_owned()]].concat();
                writeln!(text, "warp = {warp}\ninsts = {}", instructions.len()).unwrap();
                for (index, instruction) in instructions.iter().enumerate() {
                    writeln!(text, "{} {:04x} ffffffff {instruction} 0", index / 2 + 1, 16 * index).unwrap();
                }
            }
            text += "#END_TB\n";
        }
        text
    }
}

/// A load of a word for each lane, `stride` bytes apart, and an addition that needs it.
pub fn load_and_use(address: u64, stride: u64) -> Vec<String> {
    vec![format!("1 R2 LDG.E 1 R4 4 1 {:#x} {stride}", 0x7000_0000_0000 + address), "1 R3 FADD 2 R2 R2 0".to_owned()]
}

/// Reads 128 bytes that no other warp reads.
pub fn streaming(warp: u64) -> Vec<String> {
    load_and_use(128 * warp, 4)
}

/// Touches no memory.
pub fn arithmetic(_: u64) -> Vec<String> {
    vec!["1 R3 FFMA 3 R3 R2 R1 0".to_owned(); 8]
}

/// Five launches: one in `step/norm`, three in two instances of `step/mlp`, and one in no range. The second is a
/// substitute, and the longest.
pub fn small_model() -> Folder {
    let small = |name| TextKernel::new(name, 1, 1, arithmetic);
    let gemm = TextKernel { is_substitute: true, ..TextKernel::new("gemm", 8, 8, streaming) };
    Folder::with(&[
        small("norm").within(&[("step", 1), ("norm", 2)]),
        gemm.within(&[("step", 1), ("mlp", 3)]),
        small("add").within(&[("step", 1), ("mlp", 3)]),
        small("add").within(&[("step", 1), ("mlp", 4)]),
        small("copy"),
    ])
}

/// A temporary folder in which commands run.
pub struct Folder(TempDir);

impl Folder {
    pub fn empty() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// A folder whose `kernelslist.g` launches `kernels`.
    pub fn with(kernels: &[TextKernel]) -> Self {
        let (folder, mut list) = (Self::empty(), String::new());
        for (id, kernel) in (1..).zip(kernels) {
            folder.write(&format!("kernel-{id}.traceg"), kernel.text(id));
            writeln!(list, "kernel-{id}.traceg").unwrap();
        }
        folder.write("kernelslist.g", list);
        folder
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path().join(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path().join(name)).unwrap()
    }

    /// Replaces `old` with `new` in a file that has it.
    #[track_caller]
    pub fn edit(&self, name: &str, old: &str, new: &str) {
        let text = self.read(name);
        assert_has(&text, &[old]);
        self.write(name, text.replace(old, new));
    }

    /// `replay` with the words of `line`, in which `SAMPLE` stands for the bundled trace.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_replay"));
        command.args(line.split_whitespace().map(|word| if word == "SAMPLE" { sample() } else { word.into() }));
        command.current_dir(self.path());
        command
    }

    /// Its standard output and standard error, given that it ends with `status`.
    #[track_caller]
    pub fn run(&self, line: &str, status: i32) -> (String, String) {
        let Output { status: actual, stdout, stderr } = self.command(line).output().unwrap();
        let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(actual.code(), Some(status), "replay {line}\n{stdout}{stderr}");
        (stdout, stderr)
    }

    #[track_caller]
    pub fn stdout(&self, line: &str) -> String {
        self.run(line, 0).0
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.stdout(&format!("{line} --json -"))).unwrap()
    }
}

/// Fails, showing `text`, unless it has each of `parts`.
#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no `{part}` in:\n{text}");
    }
}

/// The elements of an array, or the values of an object.
#[track_caller]
pub fn items(value: &Value) -> Vec<&Value> {
    match value {
        Value::Object(fields) => fields.values().collect(),
        _ => value.as_array().unwrap().iter().collect(),
    }
}

/// The fields of one column of a CSV file.
#[track_caller]
pub fn column(table: &str, title: &str) -> Vec<String> {
    let rows = csv::Reader::from_reader(table.as_bytes()).into_deserialize::<HashMap<String, String>>();
    rows.map(|row| row.unwrap()[title].clone()).collect()
}

/// `text` as Windows PowerShell saves it: UTF-16 with a byte-order mark, and with CR LF.
pub fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect()
}

/// The sum of some whole numbers.
#[track_caller]
pub fn total<'a>(numbers: impl IntoIterator<Item = &'a Value>) -> u64 {
    numbers.into_iter().map(|number| number.as_u64().unwrap()).sum()
}
