//! Gives each kernel function its place in memory, and keeps the decoded code of the latest ones.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use warpline_parser::Code;

use crate::base::Line;
use crate::gpu::Parameters;
use crate::program::Program;

/// Room for any function, and no multiple of a cache's size, so that functions do not all evict each other.
const LINES_PER_FUNCTION: u64 = (1 << 26) + 157;
/// After this many functions, their places are used again.
const PLACES: u64 = 1 << 18;

/// The decoded code that is kept for later launches. It takes about 30 MB, with the code that it came from.
const KEPT_INSTRUCTIONS: usize = 100_000;

#[derive(Default)]
pub(super) struct Loader {
    /// The first line of each function, by name.
    places: FxHashMap<String, Line>,
    decoded: FxHashMap<Line, (Arc<Code>, Arc<Program>)>,
    /// What has been put into `decoded` since it was last emptied.
    decoded_instructions: usize,
}

/// The number of the function whose code starts at `place`.
pub(super) fn function_at(place: Line) -> u32 {
    ((place.0 - Line::CODE.0) / LINES_PER_FUNCTION) as u32
}

impl Loader {
    /// The decoded code and its first line.
    pub fn load(&mut self, code: &Arc<Code>, gpu: &Parameters, control_bits: bool) -> (Arc<Program>, Line) {
        let next_place = Line(Line::CODE.0 + self.places.len() as u64 % PLACES * LINES_PER_FUNCTION);
        let place = *self.places.entry(code.name.clone()).or_insert(next_place);
        if let Some((known, program)) = self.decoded.get(&place)
            && (Arc::ptr_eq(known, code) || known == code)
        {
            return (program.clone(), place);
        }
        if self.decoded_instructions > KEPT_INSTRUCTIONS {
            self.decoded.clear();
            self.decoded_instructions = 0;
        }
        let program = Arc::new(Program::decode(code, gpu, control_bits));
        self.decoded.insert(place, (code.clone(), program.clone()));
        self.decoded_instructions += code.instructions.len();
        (program, place)
    }
}

#[cfg(test)]
mod tests {
    use warpline_parser::Instruction;

    use super::*;

    #[test]
    fn a_function_is_decoded_once_until_others_crowd_it_out_and_it_keeps_its_place() {
        let (gpu, mut loader) = (Parameters::h100(&[]), Loader::default());
        let code = |name, length| Arc::new(Code::new(name, 90, vec![Instruction::new(0, "NOP"); length]));
        let first = code("first", 1);
        let (program, place) = loader.load(&first, &gpu, true);
        assert!(Arc::ptr_eq(&program, &loader.load(&code("first", 1), &gpu, true).0));
        for other in [code("large", KEPT_INSTRUCTIONS), code("last", 1)] {
            assert_ne!(loader.load(&other, &gpu, true).1, place);
        }
        assert_eq!((Arc::strong_count(&first), Arc::strong_count(&program)), (1, 1));
        assert_eq!(loader.load(&first, &gpu, true).1, place);
    }
}
