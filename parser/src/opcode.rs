//! The one table of SASS opcodes: what kind of work each is, and what memory it touches.

/// The kind of work that an instruction is. Which pipe does it, and how fast, is up to the GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Class {
    /// Single-precision add and multiply.
    Fp32,
    /// Integer multiply-add, which the compiler also uses for moves and shifts.
    IntegerMultiply,
    /// Integer multiply-add that needs the upper half of the product.
    WideMultiply,
    /// Integer add, logic, shifts, comparisons, moves and the fast conversions.
    Alu,
    /// Half-precision arithmetic.
    Fp16,
    /// Double-precision arithmetic.
    Fp64,
    /// `MUFU`.
    Transcendental,
    /// Conversions and bit counts, which share the transcendental pipe.
    Conversion,
    /// Warp-wide matrix multiply-add.
    Tensor,
    /// The uniform datapath.
    Uniform,
    /// Reads of special registers.
    SpecialRegister,
    /// Exchanges among lanes that pass through the load-store unit.
    Shuffle,
    /// `LDC`, and `LDCU`, which loads a uniform register.
    ConstantLoad,
    /// A load.
    Load,
    /// A store.
    Store,
    /// An atomic operation that returns the old value.
    Atomic,
    /// An atomic operation that returns nothing.
    Reduction,
    /// `LDGSTS`: a copy from global to shared memory.
    AsyncCopy,
    /// Texture and surface operations.
    Texture,
    /// Branches, calls and returns.
    Branch,
    /// Convergence barriers and other warp-level control.
    Convergence,
    /// `EXIT`.
    Exit,
    /// `BAR`.
    Barrier,
    /// `MEMBAR`.
    Fence,
    /// Brings a line into L1 or L2 ahead of its use: `CCTL.PF1`, `CCTL.PF2` and `CCTL.PML2`.
    Prefetch,
    /// The other forms of `CCTL`.
    CacheControl,
    /// `DEPBAR`: waits until a dependence counter is low enough.
    DependenceWait,
    /// `LDGDEPBAR`: closes a group of asynchronous copies.
    CopyCommit,
    /// Takes an issue slot and nothing else.
    Nop,
    /// TMA, warp-group matrix, mbarrier and cluster operations, and those of a programmatic launch.
    Asynchronous,
    /// The products and the tensor memory of sm_100, which cannot be replayed.
    TensorMemory,
    /// Not in the table.
    Unknown,
}

/// An address space.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Space {
    /// Device memory.
    Global,
    /// The block's shared memory; addresses are offsets in it.
    Shared,
    /// The thread's own memory; addresses are offsets in it.
    Local,
    /// Whichever of the three the address falls in.
    Generic,
}

/// What the text of an opcode says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Opcode<'a> {
    text: &'a str,
    /// The part before the first dot.
    pub mnemonic: &'a str,
    /// The kind of work.
    pub class: Class,
    /// The space that its addresses lie in; for `LDGSTS`, that of the source.
    pub space: Option<Space>,
}

impl<'a> Opcode<'a> {
    /// Interprets an opcode with its modifiers, such as `LDG.E.64`.
    pub fn parse(text: &'a str) -> Self {
        let mnemonic = parts(text).next().unwrap_or(text);
        let (class, space) = look_up(mnemonic);
        let mut opcode = Self { text, mnemonic, class, space };
        if class == Class::IntegerMultiply && (opcode.has("WIDE") || opcode.has("HI")) {
            opcode.class = Class::WideMultiply;
        } else if mnemonic == "CCTL" && ["PF1", "PF2", "PML2"].iter().any(|modifier| opcode.has(modifier)) {
            (opcode.class, opcode.space) = (Class::Prefetch, Some(Space::Generic));
        }
        opcode
    }

    /// The parts after the mnemonic.
    pub fn modifiers(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        parts(self.text).skip(1)
    }

    /// Whether `modifier` is among them.
    pub fn has(&self, modifier: &str) -> bool {
        self.modifiers().any(|present| present == modifier)
    }

    /// The bytes that a memory instruction moves at each lane's address.
    pub fn access_bytes(&self) -> u32 {
        if matches!(self.mnemonic, "LDSM" | "STSM") {
            return 16;
        }
        let bytes = |modifier| match modifier {
            "U8" | "S8" | "8" => Some(1),
            "U16" | "S16" | "16" | "F16" | "BF16" => Some(2),
            "64" | "U64" | "S64" | "F64" | "F32x2" | "F16x4" | "BF16x4" => Some(8),
            "128" | "U128" | "F32x4" | "F16x8" | "BF16x8" => Some(16),
            "256" => Some(32),
            _ => None,
        };
        self.modifiers().find_map(bytes).unwrap_or(4)
    }

    /// One warp's share of the multiply-adds of a matrix product, whose shape is written as `16816` or as `64x128x16`.
    pub fn multiply_adds(&self) -> Option<u64> {
        const GROUP_WARPS: u64 = 4;
        let is_of_group = self.mnemonic.ends_with("GMMA");
        if self.class != Class::Tensor && !is_of_group {
            return None;
        }
        let shape = self.modifiers().find(|modifier| modifier.starts_with(|c: char| c.is_ascii_digit()))?;
        let volume = if shape.contains('x') {
            shape.split('x').try_fold(1, |volume: u64, side| volume.checked_mul(side.parse().ok()?))?
        } else {
            let (area, depth) =
                shape.strip_prefix("168").map(|k| (16 * 8, k)).or(shape.strip_prefix("88").map(|k| (8 * 8, k)))?;
            area * u64::from(depth.parse::<u16>().ok()?)
        };
        Some(match shape {
            _ if is_of_group => volume / GROUP_WARPS,
            // Volta does four such products at once, in four steps if their sums are FP32 and otherwise in two.
            "884" if self.mnemonic == "HMMA" && !self.has("F32") => 2 * volume,
            _ => volume,
        })
    }
}

/// A list of separators is searched for character by character, which spares such short text the calls that the
/// search for a single one makes.
#[inline]
fn parts(text: &str) -> impl Iterator<Item = &str> {
    text.split(['.'])
}

fn look_up(mnemonic: &str) -> (Class, Option<Space>) {
    use {Class::*, Space::*};
    let class = match mnemonic {
        "LD" => return (Load, Some(Generic)),
        "LDG" => return (Load, Some(Global)),
        "LDL" => return (Load, Some(Local)),
        "LDS" | "LDSM" => return (Load, Some(Shared)),
        "ST" => return (Store, Some(Generic)),
        "STG" => return (Store, Some(Global)),
        "STL" => return (Store, Some(Local)),
        "STS" | "STSM" => return (Store, Some(Shared)),
        "ATOM" => return (Atomic, Some(Generic)),
        "ATOMG" => return (Atomic, Some(Global)),
        "ATOMS" => return (Atomic, Some(Shared)),
        "RED" => return (Reduction, Some(Generic)),
        "REDG" => return (Reduction, Some(Global)),
        "LDGSTS" => return (AsyncCopy, Some(Global)),

        "FADD" | "FADD32I" | "FMUL" | "FMUL32I" | "FFMA" | "FFMA32I" | "FSWZADD" | "FADD2" | "FMUL2" | "FFMA2"
        | "FHADD" | "FHFMA" => Fp32,
        "IMAD" | "IMAD32I" | "IMUL" | "IMUL32I" | "IMADSP" | "XMAD" | "IDP" | "IDP4A" | "VIADD" => IntegerMultiply,
        "IADD" | "IADD3" | "IADD32I" | "IABS" | "IMNMX" | "ISCADD" | "ISCADD32I" | "ISET" | "ISETP" | "ICMP"
        | "LEA" | "LOP" | "LOP3" | "LOP32I" | "PLOP3" | "PSET" | "PSETP" | "CSET" | "CSETP" | "SHF" | "SHL" | "SHR"
        | "BFE" | "BFI" | "BMSK" | "SGXT" | "PRMT" | "SEL" | "MOV" | "MOV32I" | "P2R" | "R2P" | "CS2R" | "LEPC"
        | "FSEL" | "FSET" | "FSETP" | "FCMP" | "FMNMX" | "FMNMX3" | "RRO" | "F2FP" | "F2IP" | "I2FP" | "I2I"
        | "I2IP" | "VABSDIFF" | "VABSDIFF4" | "VADD" | "VMAD" | "VMNMX" | "VSET" | "VSETP" | "VSHL" | "VSHR"
        | "VIADDMNMX" | "VIMNMX" | "VIMNMX3" | "VHMNMX" | "VOTE" | "VOTE_VTG" | "QSPC" | "RPCMOV" => Alu,
        "HADD2" | "HADD2_32I" | "HMUL2" | "HMUL2_32I" | "HFMA2" | "HFMA2_32I" | "HSET2" | "HSETP2" | "HMNMX2" => Fp16,
        "DADD" | "DMUL" | "DFMA" | "DSET" | "DSETP" | "DMNMX" => Fp64,
        "MUFU" => Transcendental,
        "F2F" | "F2I" | "I2F" | "FRND" | "FCHK" | "POPC" | "FLO" | "BREV" => Conversion,
        "HMMA" | "IMMA" | "BMMA" | "DMMA" | "QMMA" | "OMMA" => Tensor,
        "UBMSK" | "UBREV" | "UCLEA" | "UF2FP" | "UFLO" | "UIADD3" | "UIMAD" | "UIMNMX" | "UISETP" | "ULDC" | "ULEA"
        | "ULEPC" | "ULOP" | "ULOP3" | "ULOP32I" | "UMOV" | "UP2UR" | "UPLOP3" | "UPOPC" | "UPRMT" | "UPSETP"
        | "UR2UP" | "USEL" | "USGXT" | "USHF" | "USHL" | "USHR" | "VOTEU" | "R2UR" | "UFADD" | "UFMUL" | "UFFMA"
        | "UFSEL" | "UFSETP" | "UF2F" | "UF2I" | "UI2F" | "UI2FP" | "UIABS" | "UVIADD" | "UVIMNMX" | "CS2UR"
        | "UFRND" | "UFMNMX" | "UFSET" | "UF2IP" | "UI2I" | "UI2IP" | "UFHADD" | "UFHFMA" => Uniform,
        "S2R" | "S2UR" | "B2R" | "R2B" | "GETLMEMBASE" | "SETLMEMBASE" | "SETCTAID" => SpecialRegister,
        "SHFL" | "MATCH" | "REDUX" | "CREDUX" | "MOVM" => Shuffle,
        "LDC" | "LDCU" => ConstantLoad,
        "TEX" | "TEXS" | "TLD" | "TLDS" | "TLD4" | "TLD4S" | "TMML" | "TXD" | "TXQ" | "SULD" | "SUST" | "SUATOM"
        | "SURED" | "SUQUERY" => Texture,
        "BRA" | "BRX" | "BRXU" | "JMP" | "JMX" | "JMXU" | "CALL" | "CAL" | "JCAL" | "RET" | "RTT" | "BRK" | "CONT"
        | "SYNC" => Branch,
        "BSSY" | "BSYNC" | "BREAK" | "BMOV" | "WARPSYNC" | "YIELD" | "NANOSLEEP" | "ELECT" | "ENDCOLLECTIVE"
        | "SSY" | "PBK" | "PCNT" | "PRET" | "PEXIT" => Convergence,
        "EXIT" | "KILL" | "KIL" => Exit,
        "BAR" => Barrier,
        "MEMBAR" => Fence,
        "CCTL" | "CCTLL" | "CCTLT" | "UCCTL" => CacheControl,
        "DEPBAR" => DependenceWait,
        "LDGDEPBAR" => CopyCommit,
        "NOP" | "ERRBAR" | "CGAERRBAR" | "PMTRIG" | "BPT" | "FENCE" | "USETMAXREG" | "USETSHMSZ" | "REPLAY_START"
        | "REPLAY_END" => Nop,
        "UTMALDG" | "UTMASTG" | "UTMAPF" | "UTMAREDG" | "UTMACCTL" | "UTMACMDFLUSH" | "UBLKCP" | "UBLKPF"
        | "UBLKRED" | "HGMMA" | "IGMMA" | "BGMMA" | "QGMMA" | "WARPGROUP" | "WARPGROUPSET" | "SYNCS" | "ARRIVES"
        | "STAS" | "REDAS" | "UCGABAR_ARV" | "UCGABAR_WAIT" | "ACQBULK" | "PREEXIT" | "UGETNEXTWORKID" => Asynchronous,
        "LDTM" | "STTM" => TensorMemory,
        _ if mnemonic.starts_with("UTC") => TensorMemory,
        _ => Unknown,
    };
    (class, None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_width_follows_the_type_suffix() {
        let cases = [
            ("LDG.E", 4),
            ("LDG.E.S8", 1),
            ("STS.U16", 2),
            ("RED.E.ADD.F64.RN.STRONG.GPU", 8),
            ("LDGSTS.E.BYPASS.LTC128B.128", 16),
            ("LDG.E.LTC128B", 4),
            ("LDSM.16.M88.4", 16),
        ];
        for (text, bytes) in cases {
            assert_eq!(Opcode::parse(text).access_bytes(), bytes, "{text}");
        }
    }

    #[test]
    fn a_product_does_the_work_of_its_shape() {
        for (text, expected) in [
            ("HMMA.16816.F32", Some(16 * 8 * 16)),
            ("HMMA.SP.16832.F32.BF16", Some(16 * 8 * 32)),
            ("IMMA.8816.S8.S8", Some(8 * 8 * 16)),
            ("DMMA.8x8x4", Some(8 * 8 * 4)),
            ("HMMA.884.F32.F32.STEP0", Some(8 * 8 * 4)),
            ("QGMMA.64x128x32.F32.E4M3.E4M3", Some(16 * 128 * 32)),
            ("LDG.E.128", None),
        ] {
            assert_eq!(Opcode::parse(text).multiply_adds(), expected, "{text}");
        }
    }

    #[test]
    fn modifiers_refine_the_class() {
        assert_eq!(Opcode::parse("IMAD.MOV.U32").class, Class::IntegerMultiply);
        assert_eq!(Opcode::parse("IMAD.WIDE.U32").class, Class::WideMultiply);
        assert_eq!(Opcode::parse("FROBNICATE.X").class, Class::Unknown);
    }
}
