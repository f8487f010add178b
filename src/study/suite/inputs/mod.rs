//! Seeded generators of input files, in the formats that Rodinia's programs read.

mod random;
mod video;

use std::io::{self, Write};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use self::random::Random;
use self::video::Video;
use crate::io::number::grouped;

/// The most nodes of a graph, elements of a mesh, bases of a genome or numbers in a row. They are all held in memory.
const MAX_HELD: u32 = 1 << 24;
/// An AVI file without extensions holds about this many bytes.
const MAX_VIDEO_BYTES: u64 = 1 << 30;

/// How to make one input file.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(tag = "kind", rename_all = "lowercase", deny_unknown_fields)]
pub(super) enum Input {
    /// The given text.
    Text { text: String },
    /// Bytes, uniform from 0 to `max`.
    Bytes { count: u64, max: Option<u8> },
    /// Rows of uniform numbers, each after its row number if `numbered`.
    Numbers {
        rows: u64,
        columns: Option<u32>,
        min: f64,
        max: f64,
        decimals: Option<u8>,
        #[serde(default)]
        numbered: bool,
    },
    /// The count, and then that many ascending keys, for b+tree.
    Keys { count: u64 },
    /// An undirected random graph of mean degree 6, for bfs.
    Graph { nodes: u32 },
    /// Grey noise as a plain PGM, for srad.
    Image { width: u32, height: u32 },
    /// Records of 48 characters with a latitude and a longitude, for nn.
    Hurricanes { records: u64 },
    /// Cells with four neighbours each, for cfd.
    Mesh { elements: u32 },
    /// Bright spots that drift over noise, as a grey AVI, for heartwall and leukocyte.
    Video { width: u16, height: u16, frames: u16, spots: u16 },
    /// Random bases as FASTA, for mummergpu.
    Genome { bases: u32 },
    /// Pieces of the genome that has this file name and this many `bases`.
    Reads { genome: String, bases: u32, count: u64, length: u32 },
}

impl Input {
    pub(super) fn check(&self) -> Result<()> {
        let (key, count) = match *self {
            Self::Numbers { columns: Some(columns), .. } => ("columns", columns),
            Self::Graph { nodes } => ("nodes", nodes),
            Self::Image { width, .. } => ("width", width),
            Self::Mesh { elements } => ("elements", elements),
            Self::Genome { bases } => ("bases", bases),
            Self::Reads { bases, length, .. } => {
                ensure!(length <= bases, "`length` may be at most `bases`");
                ("bases", bases)
            }
            Self::Video { width, height, frames, .. } => {
                let bytes: u64 = [width, height, frames.max(1)].map(u64::from).iter().product();
                ensure!(bytes <= MAX_VIDEO_BYTES, "a video may have at most {} pixels", grouped(MAX_VIDEO_BYTES));
                return Ok(());
            }
            _ => return Ok(()),
        };
        ensure!(count <= MAX_HELD, "`{key}` may be at most {}", grouped(MAX_HELD.into()));
        Ok(())
    }

    /// Writes the file. Its bytes depend only on this description, `seed` and the file's `name`.
    pub(super) fn write(&self, seed: u64, name: &str, out: &mut dyn Write) -> io::Result<()> {
        let random = &mut Random::new(seed, name);
        match *self {
            Self::Text { ref text } => out.write_all(text.as_bytes()),
            Self::Bytes { count, max } => {
                let values = 0..=u64::from(max.unwrap_or(u8::MAX));
                (0..count).try_for_each(|_| out.write_all(&[random.integer(values.clone()) as u8]))
            }
            Self::Numbers { rows, columns, min, max, decimals, numbered } => (1..=rows).try_for_each(|row| {
                let decimals = usize::from(decimals.unwrap_or(6));
                let numbers = (0..columns.unwrap_or(1)).map(|_| format!("{:.decimals$}", random.real(min, max)));
                let cells: Vec<_> = numbered.then(|| row.to_string()).into_iter().chain(numbers).collect();
                writeln!(out, "{}", cells.join(" "))
            }),
            Self::Keys { count } => [count].into_iter().chain(0..count).try_for_each(|key| writeln!(out, "{key}")),
            Self::Graph { nodes } => graph(nodes, random, out),
            Self::Image { width, height } => image(width, height, random, out),
            Self::Hurricanes { records } => (0..records).try_for_each(|_| hurricane(random, out)),
            Self::Mesh { elements } => mesh(elements, random, out),
            Self::Video { width, height, frames, spots } => {
                Video { width: width.into(), height: height.into(), frames: frames.into() }.write(spots, random, out)
            }
            Self::Genome { bases } => sequence("genome", &genome(bases, random), out),
            Self::Reads { genome: ref file, bases, count, length } => {
                let genome = genome(bases, &mut Random::new(seed, file));
                (0..count).try_for_each(|n| sequence(&format!("read{n}"), &read(&genome, length as usize, random), out))
            }
        }
    }
}

/// Each node is joined to two, three or four others at random, as in the graphs that Rodinia ships.
fn graph(nodes: u32, random: &mut Random, out: &mut dyn Write) -> io::Result<()> {
    let mut edges = vec![Vec::new(); nodes as usize];
    for node in 0..edges.len() {
        for _ in 0..random.integer(2..=4) {
            let other = random.integer(0..=u64::from(nodes - 1)) as usize;
            let weight = random.integer(1..=10) as u8;
            edges[node].push((other, weight));
            edges[other].push((node, weight));
        }
    }
    writeln!(out, "{nodes}")?;
    let mut first_edge = 0;
    for of_node in &edges {
        writeln!(out, "{first_edge} {}", of_node.len())?;
        first_edge += of_node.len();
    }
    let source = 0;
    writeln!(out, "\n{source}\n\n{first_edge}")?;
    edges.iter().flatten().try_for_each(|(other, weight)| writeln!(out, "{other} {weight}"))
}

fn image(width: u32, height: u32, random: &mut Random, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "P2\n{width} {height}\n255")?;
    (0..height).try_for_each(|_| {
        let row: Vec<_> = (0..width).map(|_| random.integer(0..=255).to_string()).collect();
        writeln!(out, "{}", row.join(" "))
    })
}

/// nn reads the position at fixed columns, and only prints the rest.
fn hurricane(random: &mut Random, out: &mut dyn Write) -> io::Result<()> {
    let [year, month, day, quarter, number] = [1950..=2004, 1..=12, 1..=28, 0..=3, 1..=28].map(|of| random.integer(of));
    let (latitude, longitude) = (random.real(7.0, 70.0), random.real(0.0, 358.0));
    let [speed, pressure] = [10..=164, 0..=899].map(|of| random.integer(of));
    write!(out, "{year:4} {month:2} {day:2} {:2} {number:2} {:9} ", 6 * quarter, "STORM")?;
    writeln!(out, "{latitude:5.1} {longitude:5.1} {speed:4} {pressure:4}")
}

/// A square lattice whose cells are numbered in a locally shuffled order, so that neighbours are near in memory but not
/// strided, as in a real mesh. Cells count from 1, and -1 is the far field.
fn mesh(elements: u32, random: &mut Random, out: &mut dyn Write) -> io::Result<()> {
    const SHUFFLED_TOGETHER: usize = 1024;
    let (count, width) = (elements as usize, elements.isqrt() as isize);
    let mut places: Vec<_> = (0..count).collect();
    places.chunks_mut(SHUFFLED_TOGETHER).for_each(|window| random.shuffle(window));
    let mut cell_at = vec![0; count];
    (1..).zip(&places).for_each(|(cell, &place)| cell_at[place] = cell);

    writeln!(out, "{elements}")?;
    for place in places {
        write!(out, "1.0")?;
        for (step, normal) in [(-1, "1 0 0"), (1, "-1 0 0"), (-width, "0 1 0"), (width, "0 -1 0")] {
            let neighbour: i64 = place.checked_add_signed(step).and_then(|at| cell_at.get(at)).map_or(-1, |&cell| cell);
            write!(out, " {neighbour} {normal}")?;
        }
        writeln!(out)?;
    }
    Ok(())
}

fn genome(bases: u32, random: &mut Random) -> Vec<u8> {
    (0..bases).map(|_| base(random)).collect()
}

fn base(random: &mut Random) -> u8 {
    b"ACGT"[random.integer(0..=3) as usize]
}

/// One sequence of a FASTA file.
fn sequence(name: &str, bases: &[u8], out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, ">{name}")?;
    bases.chunks(70).try_for_each(|line| out.write_all(line).and_then(|()| writeln!(out)))
}

/// A piece of `genome`, in which one base in a hundred is drawn anew.
fn read(genome: &[u8], length: usize, random: &mut Random) -> Vec<u8> {
    let start = random.integer(0..=(genome.len() - length) as u64) as usize;
    genome[start..][..length].iter().map(|&old| if random.integer(0..=99) == 0 { base(random) } else { old }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn generate(input: &Input, seed: u64, name: &str) -> String {
        let mut bytes = Vec::new();
        input.write(seed, name, &mut bytes).unwrap();
        String::from_utf8(bytes).unwrap()
    }

    #[test]
    fn the_seed_and_the_name_decide_the_bytes() {
        let image = Input::Image { width: 8, height: 8 };
        assert_eq!(generate(&image, 1, "a"), generate(&image, 1, "a"));
        assert_ne!(generate(&image, 1, "a"), generate(&image, 2, "a"));
        assert_ne!(generate(&image, 1, "a"), generate(&image, 1, "b"));
    }

    #[test]
    fn a_graph_lists_every_edge_from_both_ends() {
        let text = generate(&Input::Graph { nodes: 500 }, 1, "graph");
        let numbers: Vec<usize> = text.split_whitespace().map(|word| word.parse().unwrap()).collect();
        let (nodes, edge_count, edges) = (&numbers[1..1001], numbers[1002], &numbers[1003..]);
        assert_eq!((numbers[0], edges.len()), (500, 2 * edge_count));
        assert!((2900..3100).contains(&edge_count));
        let neighbours = |node: usize| edges.iter().step_by(2).skip(nodes[2 * node]).take(nodes[2 * node + 1]);
        assert!((0..500).all(|node| neighbours(node).all(|&other| neighbours(other).any(|&back| back == node))));
    }

    #[test]
    fn a_hurricane_has_its_position_where_nn_looks() {
        for record in generate(&Input::Hurricanes { records: 100 }, 1, "cane").lines() {
            assert_eq!(record.len(), 48);
            assert!((7.0..=70.0).contains(&record[28..33].trim().parse::<f64>().unwrap()));
            assert!((0.0..=358.0).contains(&record[33..38].trim().parse::<f64>().unwrap()));
        }
    }

    #[test]
    fn most_reads_occur_in_their_genome() {
        let genome: String = generate(&Input::Genome { bases: 1000 }, 1, "genome.fna").lines().skip(1).collect();
        let reads = Input::Reads { genome: "genome.fna".into(), bases: 1000, count: 100, length: 30 };
        let found = generate(&reads, 1, "reads.fna").lines().filter(|&line| genome.contains(line)).count();
        assert!(genome.len() == 1000 && (70..100).contains(&found), "{found}");
    }

    #[test]
    fn neighbours_in_a_mesh_are_mutual() {
        let text = generate(&Input::Mesh { elements: 50 }, 1, "mesh");
        let neighbours = |line: &str| line.split(' ').skip(1).step_by(4).map(|cell| cell.parse().unwrap()).collect();
        let cells: Vec<Vec<i64>> = text.lines().skip(1).map(neighbours).collect();
        assert_eq!(cells.len(), 50);
        for (cell, others) in (1..).zip(&cells) {
            assert!(others.iter().all(|&other| other == -1 || cells[other as usize - 1].contains(&cell)));
        }
    }
}
