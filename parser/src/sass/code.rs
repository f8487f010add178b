//! From a listing to the [`Code`] of a kernel: which functions it reaches, and which registers each instruction uses.

use std::collections::BTreeSet;

use super::{Cubin, Function, Listing, Operand, Statement, Value};
use crate::{Class, Code, ConstantOperand, Control, Instruction, Opcode, Register, SourceLine};

impl Listing {
    /// The kernel named `kernel`, then every function that it may call, in the order that [`Listing::code`] numbers
    /// them. `cubin` is the one that was disassembled.
    pub fn reachable(&self, cubin: &Cubin, kernel: &str) -> Option<Vec<&Function>> {
        let entry = self.position(kernel)?;
        let (mut callees, mut pending) = (BTreeSet::new(), vec![entry]);
        while let Some(caller) = pending.pop() {
            let caller = &self.functions[caller];
            // Through a pointer it may reach any function that code or data refers to.
            let is_indirect = caller.statements.iter().any(calls_through_pointer);
            let own = cubin.section(&format!(".text.{}", caller.name));
            let others = if is_indirect { &cubin.sections[..] } else { &[] };
            let sections = others.iter().filter(|section| !section.name.contains("debug")).chain(own);
            let symbols = sections.flat_map(|section| &section.relocations).map(|at| &cubin.symbols[at.symbol]);
            let functions = symbols.filter(|symbol| symbol.is_function && !symbol.is_kernel);
            let found = functions.filter_map(|symbol| self.position(&symbol.name));
            pending.extend(found.filter(|&callee| callees.insert(callee)));
        }
        Some([entry].into_iter().chain(callees).map(|index| &self.functions[index]).collect())
    }

    /// The code of the kernel named `kernel`, with the functions that it may call.
    pub fn code(&self, cubin: &Cubin, kernel: &str) -> Option<Code> {
        let mut code = Code::new(kernel, cubin.architecture, Vec::new());
        // The code lists only the files that it uses, so they get new numbers.
        let mut files = Vec::new();
        let mut renumber = |place: SourceLine| {
            let number = |file| {
                files.extend((!files.contains(&file)).then_some(file));
                files.iter().take_while(|&&used| used != file).count() as u32
            };
            SourceLine { file: place.file.map(number), ..place }
        };
        for (number, function) in (0..).zip(self.reachable(cubin, kernel)?) {
            for statement in &function.statements {
                code.instructions.push(Instruction {
                    line: statement.line.map(&mut renumber),
                    inlined_at: statement.inlined_at.iter().copied().map(&mut renumber).collect(),
                    ..statement.instruction(number)
                });
            }
        }
        code.files = files.iter().map(|&file| self.files[file as usize].clone()).collect();
        Some(code)
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.positions.get(name).copied()
    }
}

fn calls_through_pointer(statement: &Statement) -> bool {
    statement.opcode.starts_with("CALL.ABS") && statement.operands.iter().any(|operand| operand.register().is_some())
}

impl Instruction {
    /// Reads one line of SASS, such as `@P0 LDG.E R0, [R2.64] ;`. Text alone gives no control bits.
    pub fn parse(pc: u32, text: &str) -> Option<Self> {
        Some(Self { control: None, ..Statement::parse(pc, text)?.instruction(0) })
    }
}

impl Statement {
    /// Reads one line of SASS, without its encoding.
    pub fn parse(pc: u32, text: &str) -> Option<Self> {
        super::listing::statement(pc, text.trim_end().trim_end_matches(';'), 0)
    }

    fn instruction(&self, function: u32) -> Instruction {
        let opcode = Opcode::parse(&self.opcode);
        let mut instruction = Instruction {
            function,
            guard: self.guard.map(|(predicate, _)| predicate),
            control: Some(Control::decode(self.word)),
            text: Some(self.text.clone()),
            ..Instruction::new(self.pc, &self.opcode)
        };
        let destinations = self.destination_count(opcode);
        for (position, operand) in self.operands.iter().enumerate() {
            let registers =
                if position < destinations { &mut instruction.destinations } else { &mut instruction.sources };
            match &operand.value {
                &(Value::Register(register) | Value::Descriptors(register)) => registers.push(register),
                Value::Name(name) if name == "PR" => registers.extend(self.selected_predicates()),
                &Value::Integer(integer) => instruction.immediates.push(integer),
                &Value::Target(offset) => instruction.immediates.push(offset.into()),
                &Value::Constant(bank, address) => {
                    registers.extend([address.base].into_iter().filter(|base| !base.is_constant()));
                    registers.extend(address.uniform);
                    let is_indexed =
                        !address.base.is_constant() || address.uniform.is_some_and(|index| !index.is_constant());
                    instruction.address_operands += u8::from(opcode.class == Class::ConstantLoad && is_indexed);
                    instruction.constant = Some(ConstantOperand { bank, offset: address.offset as u32 & 0xffff });
                }
                Value::Memory(address) => {
                    registers.push(address.base);
                    registers.extend(address.uniform);
                    instruction.address_operands += u8::from(opcode.space.is_some());
                }
                _ => {}
            }
        }
        instruction.address_operands += match opcode.mnemonic {
            "TEX" | "TXD" | "TLD4" | "STAS" | "REDAS" => 2,
            "TLD" | "SULD" | "SUST" => 1,
            "SYNCS" | "ARRIVES" => self.operands.iter().any(|operand| matches!(operand.value, Value::Memory(_))).into(),
            _ => 0,
        };
        instruction.closes_group = opcode.mnemonic.ends_with("GMMA") && self.text.contains("gsb0");
        instruction
    }

    /// How many of the leading operands are written.
    fn destination_count(&self, opcode: Opcode<'_>) -> usize {
        let operands = &self.operands[..];
        let predicates = |operands: &[Operand]| operands.iter().take_while(|operand| operand.is_predicate()).count();
        match (opcode.mnemonic, opcode.class) {
            ("BMOV" | "FCHK", _) => 1,
            ("ELECT" | "PLOP3" | "UPLOP3", _) => 2,
            ("IMNMX" | "UIMNMX", _) => predicates(operands) + 1,
            (_, Class::Load) if opcode.has("256") => 2,
            ("VOTE" | "VOTEU", _) => operands.len().saturating_sub(1),
            (mnemonic, _) if mnemonic.contains("SETP") => 2,
            ("SUST" | "SURED" | "R2B", _) | (_, Class::Branch | Class::Convergence | Class::Exit | Class::Barrier) => 0,
            (mnemonic, Class::Texture) if mnemonic.starts_with('T') => predicates(operands) + 2,
            _ => match operands {
                [] | [Operand { value: Value::Memory(_), .. }, ..] => 0,
                [first, second, ..] if first.is_predicate() => 1 + usize::from(second.register().is_some()),
                [_, rest @ ..] => 1 + predicates(rest),
            },
        }
    }

    /// The predicates that the mask of an `R2P` or a `P2R` picks.
    fn selected_predicates(&self) -> impl Iterator<Item = Register> {
        let mask = match self.operands.last() {
            Some(&Operand { value: Value::Integer(mask), .. }) => mask,
            _ => !0,
        };
        (0..7).filter(move |number| mask >> number & 1 == 1).map(Register::Predicate)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn instruction(text: &str) -> Instruction {
        let listing = Listing::parse(&format!(".section .text.k,\n/*0000*/ {text} ; /* 0x0 */")).unwrap();
        listing.functions[0].statements[0].instruction(0)
    }

    #[test]
    fn destinations_are_told_from_sources() {
        let cases = [
            ("IADD3 R0, P0, R1, UR4, RZ", "R0 P0", "R1 UR4 RZ"),
            ("ISETP.GE.AND P0, PT, R9, c[0x0][0x228], PT", "P0 PT", "R9 PT"),
            ("ATOMG.E.ADD.STRONG.GPU PT, R2, desc[UR4][R4.64], R7", "PT R2", "R4 R7"),
            ("STS [UR4+0x4], R3", "", "RZ UR4 R3"),
            ("VOTE.ANY R0, PT, !P1", "R0 PT", "P1"),
            ("RET.ABS.NODEC R20 0x0", "", "R20"),
            ("R2P PR, R2, 0x6", "P1 P2", "R2"),
            ("LDC R6, c[0x2][R0]", "R6", "R0"),
            ("UIADD3 UR63, UPT, UPT, UR79, UR62, URZ", "UR63 UPT UPT", "UR79 UR62 URZ"),
            ("IMNMX.S64 PT, PT, R8, R10, R4, PT, !PT", "PT PT R8", "R10 R4 PT PT"),
            ("LDG.E.ENL2.256 R16, R12, desc[UR4][R4.64]", "R16 R12", "R4"),
            ("ATOMS.CAST.SPIN P0, [R2], R4, R5", "P0", "R2 R4 R5"),
            ("BRA.U !UP0, 0x40", "", "UP0"),
            ("HGMMA.64x8x16.F32 R24, gdesc[UR8].tnspB, R24, UP0, gsb0", "R24", "UR8 R24 UP0"),
            ("HGMMA.64x8x16.F32 R24, -R4, gdesc[UR8], RZ, !UPT", "R24", "R4 UR8 RZ UPT"),
        ];
        let list = |registers: &[Register]| registers.iter().map(Register::to_string).collect::<Vec<_>>().join(" ");
        for (text, destinations, sources) in cases {
            let instruction = instruction(text);
            assert_eq!(list(&instruction.destinations), destinations, "{text}");
            assert_eq!(list(&instruction.sources), sources, "{text}");
        }
    }

    #[test]
    fn a_depbar_names_its_counters() {
        let counters = |text| instruction(text).depbar().map(|depbar| (depbar.compared, depbar.wait_mask));
        assert_eq!(counters("DEPBAR.LE SB5, 0x1, {3,2}"), Some((Some(5), 0b1100)));
        assert_eq!(counters("DEPBAR {0}"), Some((None, 1)));
        assert_eq!((counters("LDGDEPBAR"), Instruction::new(0, "DEPBAR.LE").depbar()), (None, None));
    }

    #[test]
    fn an_instruction_has_the_addresses_that_its_code_does_not_give() {
        assert_eq!(instruction("LDGSTS.E.128 [R11], desc[UR4][R4.64]").address_operands, 2);
        assert_eq!(instruction("LDS R0, [R1]").address_operands, 1);
        assert_eq!(instruction("LDC R1, c[0x0][0x28]").address_operands, 0);
        assert_eq!(instruction("LDC R1, c[0x3][R2+0x28]").address_operands, 1);
        assert_eq!(instruction("LDCU.64 UR4, c[0x3][UR4+0x28]").address_operands, 1);
        assert_eq!(instruction("LDCU.64 UR4, c[0x3][URZ]").address_operands, 0);
        assert_eq!(instruction("CCTL.E.PF2 [R6+0x1000]").address_operands, 1);
        assert_eq!(instruction("CCTL.IVALL").address_operands, 0);
        assert_eq!(instruction("SULD.D.BA.2D.TRAP R5, [R4], UR4, 0x0").address_operands, 1);
    }
}
