//! The one way in which a command writes its results: all of them or none, and never over something of value.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use warpline_parser::files::StagedFile;

use super::text::escape_for_strings;
use super::{Usage, is_broken_pipe, precious};

/// Writes to standard output. Unlike `print!`, it returns an error when the reader has gone.
pub(crate) fn print(text: impl std::fmt::Display) -> Result<()> {
    Output::Stdout.write(|out| Ok(write!(out, "{text}")?))
}

/// Writes `value` as indented JSON that is safe to show in a terminal.
pub(crate) fn write_json(out: &mut dyn Write, value: &impl Serialize) -> Result<()> {
    Ok(writeln!(out, "{}", escape_for_strings(&serde_json::to_string_pretty(value)?))?)
}

/// A place for one result, checked before the work that produces it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Output {
    /// Standard output, asked for as `-`.
    Stdout,
    /// A device or a named pipe, which is written in place.
    Stream(PathBuf),
    /// A file, which is written under a temporary name and then renamed.
    File(PathBuf),
}

/// Says what an existing file is, if it must not be replaced.
type Guard = fn(&Path) -> io::Result<Option<&'static str>>;

impl Output {
    /// Checks that a report can be written to `path`, and would replace none of `inputs`, no trace and no program.
    /// Nothing is left on disk.
    pub(crate) fn new(path: &Path, inputs: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Self> {
        Self::check(path, inputs, precious::kept_from_reports).with_context(|| cannot_write(path))
    }

    /// The same check for a `.wtrace`, which replaces nothing but an older one.
    pub(crate) fn for_trace(path: &Path, inputs: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Self> {
        Self::check(path, inputs, precious::kept_from_traces).with_context(|| cannot_write(path))
    }

    /// The same check for a PDF.
    pub(crate) fn for_pdf(path: &Path, inputs: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Self> {
        Self::check(path, inputs, precious::kept_from_pdfs).with_context(|| cannot_write(path))
    }

    /// The same check for a calibrated description.
    pub(crate) fn for_calibrated_description(path: &Path, inputs: impl IntoIterator<Item = PathBuf>) -> Result<Self> {
        Self::check(path, inputs, precious::kept_from_calibrations).with_context(|| cannot_write(path))
    }

    fn check(path: &Path, inputs: impl IntoIterator<Item = impl AsRef<Path>>, guard: Guard) -> Result<Self> {
        if path == Path::new("-") {
            return Ok(Self::Stdout);
        }
        if let Ok(existing) = fs::metadata(path) {
            let is_it = |other: fs::Metadata| (other.dev(), other.ino()) == (existing.dev(), existing.ino());
            ensure!(!existing.is_dir(), "it is a folder; give the name of a file");
            ensure!(
                !inputs.into_iter().any(|input| fs::metadata(input).is_ok_and(is_it)),
                "it is an input of this command; choose another name"
            );
            // Standard output under another name: a rename would cut it off, and a summary would spoil it.
            if fs::metadata("/dev/stdout").is_ok_and(is_it) && !existing.file_type().is_char_device() {
                return Ok(Self::Stdout);
            }
            if !existing.is_file() {
                return Ok(Self::Stream(path.to_owned()));
            }
            ensure!(!existing.permissions().readonly(), "it is read-only");
            if let Some(kind) = guard(&path.canonicalize()?)? {
                bail!("it is {kind}, and would be lost; choose another name, or delete it first");
            }
        }
        ensure!(!path.as_os_str().as_encoded_bytes().ends_with(b"/"), "give the name of a file");
        Ok(Self::File(StagedFile::beside(path)?.target().to_owned()))
    }

    /// Refuses outputs of which two would go to the same place. A device such as `/dev/null` may take several.
    pub(crate) fn check_distinct<'a>(outputs: impl IntoIterator<Item = &'a Self>) -> Result<(), Usage> {
        let outputs: Vec<_> = outputs.into_iter().filter(|output| !matches!(output, Self::Stream(_))).collect();
        match (0..outputs.len()).find(|&n| outputs[..n].contains(&outputs[n])) {
            Some(n) => Err(Usage(format!("two outputs cannot both go to {}; they need different files", outputs[n]))),
            None => Ok(()),
        }
    }

    /// Whether this is standard output, which then has no room for a summary.
    pub(crate) fn is_stdout(&self) -> bool {
        *self == Self::Stdout
    }

    /// Writes the only output of a command. If that fails, a file of this name stays as it was.
    pub(crate) fn write(&self, contents: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        let mut outputs = Outputs::default();
        outputs.add(self, contents);
        outputs.publish()
    }

    /// Writes `value` as indented JSON.
    pub(crate) fn write_json(&self, value: &impl Serialize) -> Result<()> {
        self.write(|out| write_json(out, value))
    }

    /// Writes all of `contents`. A file is only staged, and is returned.
    fn stage(&self, contents: Contents<'_>) -> Result<Option<StagedFile>> {
        let fill = |sink: &mut dyn Write| {
            let mut buffered = BufWriter::with_capacity(1 << 16, sink);
            contents(&mut buffered)?;
            anyhow::Ok(buffered.flush()?)
        };
        match self {
            Self::Stdout => fill(&mut io::stdout().lock()).map(|()| None),
            Self::Stream(path) => fill(&mut File::options().write(true).open(path)?).map(|()| None),
            Self::File(path) => {
                let mut staged = StagedFile::beside(path)?;
                fill(&mut staged)?;
                // A network file system may report a full disk only now.
                staged.file().sync_data()?;
                Ok(Some(staged))
            }
        }
    }
}

impl std::fmt::Display for Output {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Stdout => f.write_str("standard output"),
            Self::Stream(path) | Self::File(path) => write!(f, "{}", path.display()),
        }
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

type Contents<'a> = Box<dyn FnOnce(&mut dyn Write) -> Result<()> + 'a>;

/// All outputs of a command. No file changes unless every one of them can be written.
#[derive(Default)]
pub(crate) struct Outputs<'a>(Vec<(&'a Output, Contents<'a>)>);

impl<'a> Outputs<'a> {
    /// Says what goes to `output`. Nothing is written yet.
    pub(crate) fn add(&mut self, output: &'a Output, contents: impl FnOnce(&mut dyn Write) -> Result<()> + 'a) {
        self.0.push((output, Box::new(contents)));
    }

    /// Writes them all, and then gives the files their names. A reader who hangs up costs none of the files: that
    /// error is returned only after they are in place.
    pub(crate) fn publish(mut self) -> Result<()> {
        // What has gone to a stream cannot be taken back, so the files are tried first.
        self.0.sort_by_key(|(output, _)| (!matches!(output, Output::File(_)), output.is_stdout()));
        let (mut files, mut outcome) = (Vec::new(), Ok(()));
        for (output, contents) in self.0 {
            match output.stage(contents).with_context(|| format!("cannot write {output}")) {
                Ok(file) => files.extend(file),
                Err(error) if is_broken_pipe(&error) => outcome = Err(error),
                Err(error) => return Err(error),
            }
        }
        StagedFile::publish_all(&mut files).context("cannot give the outputs their names")?;
        outcome
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NO_INPUTS: [&Path; 0] = [];

    #[test]
    fn a_failed_write_keeps_the_old_file_and_leaves_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("result.json");
        fs::write(&path, "old").unwrap();
        let failed = Output::new(&path, NO_INPUTS).unwrap().write(|out| {
            out.write_all(b"half")?;
            bail!("interrupted")
        });
        assert!(failed.is_err());
        assert_eq!(fs::read_to_string(&path).unwrap(), "old");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }

    #[test]
    fn one_output_that_fails_keeps_every_file() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("result.csv");
        fs::write(&path, "old").unwrap();
        let [file, full] = [&*path, Path::new("/dev/full")].map(|path| Output::new(path, NO_INPUTS).unwrap());
        let mut outputs = Outputs::default();
        [&file, &full].into_iter().for_each(|output| outputs.add(output, |out| Ok(out.write_all(b"new")?)));
        assert!(outputs.publish().is_err());
        assert_eq!(fs::read_to_string(&path).unwrap(), "old");
    }

    #[test]
    fn reports_and_traces_replace_only_their_own_kind() {
        let folder = tempfile::tempdir().unwrap();
        let cases: [(&str, &[u8], [bool; 2]); 10] = [
            ("empty", b"", [true, true]),
            ("out.txt", b"id,name", [true, false]),
            ("excel.csv", b"\xff\xfei\0d\0", [true, false]),
            ("renamed", b"\x89WTRACE\n", [false, true]),
            ("cut.wtrace", b"\x89W", [false, true]),
            ("kernelslist", b"MemcpyHtoD,0x7f00,4", [false, false]),
            ("copy", b"\xef\xbb\xbf-kernel name = k", [false, false]),
            ("kernel-1.traceg.xz", b"\xfd7zXZ\0", [false, false]),
            ("program.CU", b"int main() {}", [false, false]),
            ("mine.toml", b"base = 'h100'", [false, false]),
        ];
        for (name, contents, expected) in cases {
            let path = folder.path().join(name);
            fs::write(&path, contents).unwrap();
            let allowed = [Output::new(&path, NO_INPUTS).is_ok(), Output::for_trace(&path, NO_INPUTS).is_ok()];
            assert_eq!(allowed, expected, "{name}");
        }
    }

    #[test]
    fn an_input_is_refused_under_any_name() {
        let folder = tempfile::tempdir().unwrap();
        let [input, soft, hard] = ["input", "soft", "hard"].map(|name| folder.path().join(name));
        fs::write(&input, "trace").unwrap();
        std::os::unix::fs::symlink(&input, &soft).unwrap();
        fs::hard_link(&input, &hard).unwrap();
        for path in [&input, &soft, &hard] {
            let error = Output::new(path, [&input]).unwrap_err();
            assert!(format!("{error:#}").contains("an input"), "{error:#}");
        }
    }

    #[test]
    fn a_link_is_written_through() {
        let folder = tempfile::tempdir().unwrap();
        let [target, link] = ["target", "link"].map(|name| folder.path().join(name));
        fs::write(&target, "old").unwrap();
        std::os::unix::fs::symlink(&target, &link).unwrap();
        Output::new(&link, NO_INPUTS).unwrap().write_json(&7).unwrap();
        assert!(link.is_symlink());
        assert_eq!(fs::read_to_string(&target).unwrap(), "7\n");
    }

    #[test]
    fn a_place_that_cannot_be_written_is_found_at_once() {
        let folder = tempfile::tempdir().unwrap();
        assert!(Output::new(&folder.path().join("missing/result.json"), NO_INPUTS).is_err());
        assert!(Output::new(&folder.path().join("missing/"), NO_INPUTS).is_err());
        assert!(Output::new(folder.path(), NO_INPUTS).is_err());
    }
}
