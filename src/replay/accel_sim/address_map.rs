//! Accel-Sim's options for where an address lies in L2 and DRAM.

use anyhow::{Context, Result, ensure};

use super::description::{Mapping, number};

/// The lowest bit above a line, which the model never splits.
const LINE_BIT: u32 = 7;

/// What `dramid@8;00000000. ... .RBBBCCCB.CCCSSSSS` says. The bits are counted after the channel is divided out.
#[derive(Debug, PartialEq, Eq)]
struct Bits {
    channel: u32,
    /// Whether the `D` bits, which can stand for `dramid`, lie apart.
    is_channel_split: bool,
    bank: Vec<u32>,
    row: Vec<u32>,
    columns: u32,
}

impl Bits {
    fn parse(text: &str) -> Result<Self> {
        let (start, map) = text.split_once(';').unwrap_or(("", text));
        let letters: Vec<_> =
            map.chars().rev().filter(|c| !".| ".contains(*c)).map(|c| c.to_ascii_uppercase()).collect();
        let is_valid = letters.len() == 64 && letters.iter().all(|&letter| "0DBRCS".contains(letter));
        ensure!(
            is_valid,
            "expected `dramid@N;` and then 64 bits, each 0, R, B, C or S; a shell needs quotes around `;`"
        );
        let channel_bits: Vec<u32> = (0..).zip(&letters).filter(|&(_, &c)| c == 'D').map(|(bit, _)| bit).collect();
        let rest = || (0..).zip(letters.iter().filter(|&&letter| letter != 'D'));
        let bits_of =
            |wanted: &str| rest().filter(|&(_, &c)| wanted.contains(c)).map(|(bit, _)| bit).collect::<Vec<_>>();
        let channel = start.strip_prefix("dramid@").map(number).transpose()?.or(channel_bits.first().copied());
        Ok(Self {
            channel: channel.context("it needs `dramid@N;` or `D` bits to choose the channel")?,
            is_channel_split: channel_bits.windows(2).any(|pair| pair[1] != pair[0] + 1),
            bank: bits_of("B"),
            row: bits_of("R"),
            columns: bits_of("CS").len() as u32,
        })
    }
}

impl Mapping<'_> {
    pub(super) fn address_map(&mut self) -> Result<()> {
        let name = "gpgpu_mem_addr_mapping";
        if let Some(bits) = self.options.get(name, Bits::parse)? {
            // The string replaces the masks that this option chooses.
            self.whole("gpgpu_mem_address_mask")?;
            if bits.bank.iter().chain(&bits.row).chain([&bits.channel]).any(|&bit| bit < LINE_BIT) {
                self.options.leave_out(name, "the split of a 128-byte line over channels or banks".into());
            }
            if bits.is_channel_split {
                self.options.leave_out(name, "the gaps between the `D` bits".into());
            }
            self.set("address_map.policy", "bits", name);
            self.set("address_map.channel_bit", bits.channel.max(LINE_BIT), name);
            self.set("address_map.bank_bits", bits.bank, name);
            self.set("address_map.row_bits", bits.row, name);
            self.set("dram.row_bytes", 2u32.saturating_pow(bits.columns.max(LINE_BIT)), name);
        }
        let name = "gpgpu_memory_partition_indexing";
        if let Some(function) = self.whole(name)? {
            self.set("address_map.policy", "bits", name);
            self.set("address_map.scrambles_channels", function != 0, name);
            if function != 0 {
                self.options.leave_out(name, format!("the exact hash function {function}"));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn d_bits_are_another_way_to_write_dramid() {
        let parse = |start: &str, low: &str| Bits::parse(&format!("{start}{low:0>65}")).unwrap();
        let bits = parse("dramid@8;", "RRBBCB.CCCSSSSS");
        let (bank, row) = (vec![8, 10, 11], vec![12, 13]);
        assert_eq!(bits, Bits { channel: 8, is_channel_split: false, bank, row, columns: 9 });
        assert_eq!(bits, parse("", "RRBBCBDD.CCCSSSSS"));
        assert!(parse("", "RRBBDCBD.CCCSSSSS").is_channel_split);
    }
}
