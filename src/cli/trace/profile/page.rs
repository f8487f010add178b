//! The table that Nsight Compute prints, and the file that is made of two of them.

use anyhow::{Context, Result, bail, ensure};
use csv::StringRecord;

use crate::io::text;

/// Accel-Sim's `plot-correlation.py` needs this column, and takes the line after `END_OF_LOG` for the heading.
pub(super) const DEVICE_NAME: &str = "device__attribute_display_name";
const END_OF_LOG: &str = "==PROF== Disconnected";

const KERNEL_NAME: &str = "Kernel Name";
/// The columns by which the rows of two runs are matched.
const IDENTITY: [&str; 3] = [KERNEL_NAME, "Block Size", "Grid Size"];

/// Nsight Compute's raw page.
pub(super) struct Page {
    heading: StringRecord,
    units: StringRecord,
    pub kernels: Vec<StringRecord>,
}

impl Page {
    pub fn parse(log: &str) -> Result<Self> {
        let lines = log.lines().skip_while(|line| !line.starts_with("\"ID\"")).filter(|line| !line.starts_with("=="));
        let table = lines.collect::<Vec<_>>().join("\n");
        let reader = csv::ReaderBuilder::new().has_headers(false).from_reader(table.as_bytes());
        let mut rows = reader.into_records().collect::<Result<Vec<_>, _>>().context("its table is damaged")?;
        ensure!(rows.len() > 2, "it profiled no kernel");
        let kernels = rows.split_off(2);
        Ok(Self { units: rows.remove(1), heading: rows.remove(0), kernels })
    }

    fn column(&self, name: &str) -> Option<usize> {
        self.heading.iter().position(|title| title == name)
    }

    fn identities(&self) -> impl Iterator<Item = [Option<&str>; 3]> {
        let columns = IDENTITY.map(|name| self.column(name));
        self.kernels.iter().map(move |row| columns.map(|column| row.get(column?)))
    }

    /// The major number of the first kernel's compute capability.
    pub fn major_capability(&self) -> Option<u32> {
        self.kernels[0].get(self.column("CC")?)?.split('.').next()?.parse().ok()
    }

    /// Removes the columns of the metrics that the GPU lacks, which have no value in any row, and gives their names.
    pub fn remove_absent(&mut self) -> Vec<String> {
        let is_absent = |column| self.kernels.iter().all(|row| row.get(column) == Some("n/a"));
        let (absent, present): (Vec<_>, Vec<_>) = (0..self.heading.len()).partition(|&column| is_absent(column));
        let names = absent.iter().map(|&column| self.heading[column].to_owned()).collect();
        for row in [&mut self.heading, &mut self.units].into_iter().chain(&mut self.kernels) {
            *row = present.iter().map(|&column| &row[column]).collect();
        }
        names
    }

    /// Adds the columns that only `other`, a second run of the program, has.
    pub fn join(&mut self, other: Self) -> Result<()> {
        if !self.identities().eq(other.identities()) {
            let launch = 1 + self.identities().zip(other.identities()).take_while(|(ours, its)| ours == its).count();
            bail!("the program's two runs differ at launch {launch}; give it a fixed input and seed, or use --warm");
        }
        let new: Vec<_> = (0..other.heading.len()).filter(|&at| self.column(&other.heading[at]).is_none()).collect();
        let ours = [&mut self.heading, &mut self.units].into_iter().chain(&mut self.kernels);
        for (row, its) in ours.zip([&other.heading, &other.units].into_iter().chain(&other.kernels)) {
            row.extend(new.iter().map(|&column| &its[column]));
        }
        Ok(())
    }

    pub fn write(&self, out: &mut dyn std::io::Write) -> Result<()> {
        writeln!(out, "{END_OF_LOG}")?;
        let mut writer = csv::WriterBuilder::new().quote_style(csv::QuoteStyle::Always).from_writer(out);
        let names = [KERNEL_NAME, "Process Name", DEVICE_NAME].map(|title| self.column(title));
        for row in [&self.heading, &self.units].into_iter().chain(&self.kernels) {
            let safe = |(column, cell)| {
                if names.contains(&Some(column)) { text::csv_text(cell) } else { text::printable(cell) }
            };
            writer.write_record(row.iter().enumerate().map(safe).map(|cell| cell.into_owned()))?;
        }
        Ok(writer.flush()?)
    }
}
