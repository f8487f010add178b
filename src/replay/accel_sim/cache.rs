//! Accel-Sim's cache strings, such as `S:32:128:24,L:B:m:L:P,A:192:4,32:0,32`.
//!
//! The groups are `kind:sets:line:ways`, `replacement:write:allocation:write-allocation:index`, `mshr:entries:merge`,
//! `miss queue:result queue` and the port's bytes. GPGPU-Sim 3 has no kind, and its early versions have fewer policies,
//! which they join to the first group. Forks add fields at the ends of groups, and further groups.

use anyhow::{Context, Result, bail, ensure};

use super::description::number;

const SECTOR_BYTES: u32 = 32;
const LINE_BYTES: u32 = 128;

/// What a store does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Writes {
    Back,
    Through,
    Evict,
    /// Local stores are written back, and global ones evict their line.
    LocalBack,
}

/// What a store that misses does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum WriteMiss {
    NoAllocation,
    /// It takes a line, whose other bytes are fetched when they are read.
    Allocation,
    /// It takes a line, and fetches the other bytes at once.
    Fetch,
}

#[derive(Debug)]
pub(super) struct Cache {
    pub kib: u32,
    /// What a miss fetches: a sector, or a whole line.
    pub fill_bytes: u32,
    pub ways: u32,
    pub replacement: &'static str,
    pub writes: Writes,
    pub write_miss: WriteMiss,
    pub mshr_entries: u32,
    pub port_bytes: Option<u32>,
    line_bytes: u32,
    /// The fields that have no key, each with what it is.
    unmodelled: [(&'static str, String); 4],
    has_fields_of_a_fork: bool,
}

impl Cache {
    /// Reads a cache that may be `none`.
    pub(super) fn parse(text: &str) -> Result<Option<Self>> {
        if text == "none" {
            return Ok(None);
        }
        let mut groups: Vec<Vec<&str>> = text.split(',').map(|group| group.split(':').collect()).collect();
        if groups[0][0].starts_with(|c: char| c.is_ascii_digit()) {
            groups[0].insert(0, "N");
        }
        if groups[0].get(4).is_some_and(|field| ["L", "F"].contains(field)) {
            let policies = groups[0].split_off(4);
            groups.insert(1, policies);
        }
        let optional = |group: usize, place: usize| groups.get(group).and_then(|fields| fields.get(place)).copied();
        let field = |group, place| {
            optional(group, place).context("expected a cache such as S:32:128:24,L:B:m:L:P,A:192:4,32:0,32")
        };
        let [sets, line_bytes, ways]: [u32; 3] = [number(field(0, 1)?)?, number(field(0, 2)?)?, number(field(0, 3)?)?];
        ensure!(line_bytes.is_power_of_two(), "a line of {line_bytes} bytes is not a power of two");
        let text_of = |group, place| optional(group, place).unwrap_or_default().to_owned();
        Ok(Some(Self {
            kib: sets.saturating_mul(line_bytes).saturating_mul(ways).div_ceil(1024),
            fill_bytes: match field(0, 0)? {
                "S" => SECTOR_BYTES,
                "N" => line_bytes.clamp(SECTOR_BYTES, LINE_BYTES),
                other => bail!("`{other}` is no kind of cache; give N or S"),
            },
            ways,
            replacement: match field(1, 0)? {
                "L" => "lru",
                "F" => "fifo",
                other => bail!("`{other}` is no replacement policy; give L or F"),
            },
            writes: match field(1, 1)? {
                "B" => Writes::Back,
                "T" => Writes::Through,
                "E" | "R" => Writes::Evict,
                "L" => Writes::LocalBack,
                other => bail!("`{other}` is no write policy; give B, T, E, L or R"),
            },
            write_miss: match optional(1, 3) {
                None | Some("N") => WriteMiss::NoAllocation,
                Some("L") => WriteMiss::Allocation,
                Some("W" | "F") => WriteMiss::Fetch,
                Some(other) => bail!("`{other}` is no policy for a write that misses; give N, W, F or L"),
            },
            mshr_entries: number(field(2, 1)?)?,
            port_bytes: optional(4, 0).map(number).transpose()?.filter(|&bytes| bytes > 0),
            line_bytes,
            unmodelled: [
                ("allocation policy", text_of(1, 2)),
                ("index function", text_of(1, 4)),
                ("merge limit", text_of(2, 2)),
                ("miss queue", text_of(3, 0)),
            ],
            has_fields_of_a_fork: groups.len() > 5
                || groups.iter().zip([4, 5, 3, 2, 1]).any(|(own, most)| own.len() > most),
        }))
    }

    /// Reads a cache that the model cannot do without.
    pub(super) fn parse_present(text: &str) -> Result<Self> {
        Self::parse(text)?.context("the model cannot do without this cache; make it small instead")
    }

    /// What the model does not follow. Its caches are like Volta's, for which Accel-Sim has the allocation policy, the
    /// index function, the merge limit and the miss queue in `of_volta`.
    pub(super) fn parts_left_out(&self, of_volta: [&str; 4]) -> Vec<String> {
        let unusual = self.unmodelled.iter().zip(of_volta).filter(|((_, own), usual)| !own.is_empty() && own != usual);
        let mut parts: Vec<_> = unusual.map(|((what, value), _)| format!("the {what} {value}")).collect();
        parts.extend((self.line_bytes != LINE_BYTES).then(|| format!("the line size {}", self.line_bytes)));
        parts.extend(self.has_fields_of_a_fork.then(|| "the further fields".to_owned()));
        parts
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_version_of_the_string_is_read() {
        for (text, fill_bytes, writes, write_miss, parts_left_out) in [
            ("S:32:128:4,L:T:m:L:L,A:64:8,16:0,32", 32, Writes::Through, WriteMiss::Allocation, 0),
            ("N:32:128:4,L:L:m:N:H,S:64:8,16", 128, Writes::LocalBack, WriteMiss::NoAllocation, 1),
            ("32:128:4,L:B:m:W,A:64:8,16", 128, Writes::Back, WriteMiss::Fetch, 0),
            ("16:256:4:L:R:m,A:64:8,16", 128, Writes::Evict, WriteMiss::NoAllocation, 1),
            ("S:32:128:4,L:E:m:F:L:X,A:64:8,16:0,32,7", 32, Writes::Evict, WriteMiss::Fetch, 1),
        ] {
            let cache = Cache::parse_present(text).unwrap();
            assert_eq!((cache.kib, cache.ways, cache.mshr_entries), (16, 4, 64), "{text}");
            assert_eq!((cache.fill_bytes, cache.writes, cache.write_miss), (fill_bytes, writes, write_miss), "{text}");
            assert_eq!(cache.parts_left_out(["m", "L", "8", "16"]).len(), parts_left_out, "{text}");
        }
    }
}
