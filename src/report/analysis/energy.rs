//! Energy: a price for each event that the model counts, and static power for the time. `docs/energy.md` explains it.

use serde::{Serialize, Serializer};
use warpline_sim_core::{Counter, Counter::*, Gpu};

use super::{Amounts, SECTOR_BYTES};

const JOULES_PER_PICOJOULE: f64 = 1e-12;
const REGISTERS_PER_MIB: f64 = (1 << 18) as f64;
const KIB_PER_MIB: f64 = 1024.0;
/// The share of a wavefront of shared memory that one sector fills.
const WAVEFRONTS_PER_SECTOR: f64 = 0.25;

macro_rules! components {
    ($($(#[$doc:meta])* $variant:ident = $name:literal, $title:literal;)*) => {
        /// A part of the board to which energy is charged.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Component { $($(#[$doc])* $variant,)* }

        impl Component {
            pub(crate) const ALL: &[Self] = &[$(Self::$variant),*];

            /// Its name in JSON.
            pub(crate) fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            pub(crate) fn title(self) -> &'static str {
                match self { $(Self::$variant => $title,)* }
            }
        }
    };
}

components! {
    Board = "board", "board";
    IdleSms = "idle_sms", "idle SMs";
    ActiveSms = "active_sms", "active SMs";
    Issue = "issue", "issue";
    Registers = "registers", "registers";
    Fp32 = "fp32", "FP32";
    Fp64 = "fp64", "FP64";
    Fp16 = "fp16", "FP16";
    Imad = "imad", "integer multiplies";
    Alu = "alu", "ALU";
    Xu = "xu", "special functions";
    Texture = "texture", "textures";
    Tensor = "tensor", "tensor cores";
    Shared = "shared", "shared memory";
    L1 = "l1", "L1";
    Crossbar = "crossbar", "crossbar";
    L2 = "l2", "L2";
    Dram = "dram", "DRAM";
    DramRows = "dram_rows", "DRAM rows";
    /// What researchers' mechanisms counted.
    Mechanisms = "mechanisms", "mechanisms";
}

const TMA_SECTORS: &[Counter] = &[TmaLoadSectors, TmaStoreSectors, TmaReductionSectors];
const L1_SECTORS: &[Counter] = &[
    GlobalLoadSectors,
    GlobalStoreSectors,
    AtomicSectors,
    ReductionSectors,
    LocalLoadSectors,
    LocalStoreSectors,
    TextureSectors,
];

/// What is priced. Each count of these counters is so many of the events whose energy the key of `[energy]` gives.
const EVENTS: &[(Component, &str, &[Counter], f64)] = &[
    (Component::Issue, "issue_pj", &[WarpInstructions, FailedPolls], 1.0),
    (Component::Registers, "register_pj", &[RegisterAccesses], 1.0),
    (Component::Fp32, "fp32_pj", &[Fp32Lanes], 1.0),
    (Component::Fp64, "fp64_pj", &[Fp64Lanes], 1.0),
    (Component::Fp16, "fp16_pj", &[Fp16Lanes], 1.0),
    (Component::Imad, "imad_pj", &[ImadLanes], 1.0),
    (Component::Alu, "alu_pj", &[AluLanes], 1.0),
    (Component::Xu, "xu_pj", &[XuLanes], 1.0),
    (Component::Texture, "texture_pj", &[TextureLanes], 1.0),
    (Component::Tensor, "tensor_pj", &[TensorWork], 1.0),
    (Component::Shared, "shared_pj", &[SharedWavefronts, ProductWavefronts], 1.0),
    (Component::Shared, "shared_pj", TMA_SECTORS, WAVEFRONTS_PER_SECTOR),
    (Component::L1, "l1_pj", L1_SECTORS, 1.0),
    (Component::Crossbar, "crossbar_pj", &[L2ReadSectors, L2WriteSectors, AtomicSectors, ReductionSectors], 1.0),
    (Component::Crossbar, "crossbar_pj", &[L2FabricSectors], 1.0),
    (Component::Crossbar, "crossbar_pj", &[ClusterBytes], 1.0 / SECTOR_BYTES as f64),
    (Component::L2, "l2_pj", &[L2Sectors], 1.0),
    (Component::Dram, "dram_pj", &[DramReadSectors, DramWriteSectors], 1.0),
    (Component::DramRows, "dram_row_pj", &[DramRowMisses], 1.0),
];

/// The prices of one GPU, at its own clock and sizes.
#[derive(Debug)]
pub(crate) struct EnergyModel {
    limit_watts: f64,
    hertz: f64,
    sms: f64,
    /// What is drawn all the time.
    steady_watts: [(Component, f64); 4],
    idle_sm_watts: f64,
    active_sm_watts: f64,
    /// Of one count each.
    counter_joules: Vec<(Component, Counter, f64)>,
    mechanism_joules: Vec<(String, f64)>,
}

impl EnergyModel {
    /// Absent if the GPU has no measured energies.
    pub(super) fn of(gpu: &Gpu) -> Option<Self> {
        gpu.energy_source()?;
        let number = |key: &str| gpu.number(key).expect("every GPU has this key");
        let energy = |key: &str| number(&format!("energy.{key}"));

        // Everything on the chip grows with the square of its voltage. DRAM has a supply of its own.
        let (clock, measured_clock) = (number("sm.clock_mhz"), energy("at_clock_mhz"));
        let voltage_at = |mhz: f64| {
            let steps = (mhz - energy("lowest_voltage_mhz")).max(0.0) / 100.0;
            1.0 + steps * energy("voltage_step_percent") / 100.0
        };
        let for_voltage = (voltage_at(clock) / voltage_at(measured_clock)).powi(2);
        let for_size = |size: &str, measured: &str| (number(size) / energy(measured)).powf(energy("size_exponent"));
        let factor = |component| match component {
            Component::Registers => for_voltage * for_size("sm.registers", "at_registers"),
            Component::Shared | Component::L1 => for_voltage * for_size("l1.size_kib", "at_l1_kib"),
            Component::L2 => for_voltage * for_size("l2.size_kib", "at_l2_kib"),
            Component::Dram | Component::DramRows => 1.0,
            _ => for_voltage,
        };
        let counter_joules = EVENTS.iter().flat_map(|&(component, key, counters, events)| {
            let joules = events * energy(key) * JOULES_PER_PICOJOULE * factor(component);
            counters.iter().map(move |&counter| (component, counter, joules))
        });
        let mechanism_joules = gpu.mechanism_counters().into_iter().filter_map(|counter| {
            Some((counter.name(), gpu.picojoules_of(counter)? * JOULES_PER_PICOJOULE * for_voltage))
        });

        let (sms, clocked) = (number("sm.count"), energy("clocked_percent") / 100.0);
        let sm_watts = |key| energy(key) * for_voltage * (1.0 - clocked + clocked * clock / measured_clock);
        let leakage = |mib: f64| mib * energy("storage_watts_per_mib") * for_voltage;
        Some(Self {
            limit_watts: energy("limit_watts"),
            hertz: clock * 1e6,
            sms,
            steady_watts: [
                (Component::Board, energy("board_watts")),
                (Component::Registers, leakage(sms * number("sm.registers") / REGISTERS_PER_MIB)),
                (Component::L1, leakage(sms * number("l1.size_kib") / KIB_PER_MIB)),
                (Component::L2, leakage(number("l2.size_kib") / KIB_PER_MIB)),
            ],
            idle_sm_watts: sm_watts("idle_sm_watts"),
            active_sm_watts: sm_watts("active_sm_watts"),
            counter_joules: counter_joules.collect(),
            mechanism_joules: mechanism_joules.collect(),
        })
    }

    /// The energy of the whole board, if it does `amounts` in `cycles` and nothing else.
    pub(crate) fn energy(&self, amounts: &Amounts, cycles: u64) -> Energy {
        let seconds = cycles as f64 / self.hertz;
        let mut energy = Energy { by_component: [0.0; Component::ALL.len()], seconds };
        let mut charge = |component: Component, joules: f64| energy.by_component[component as usize] += joules;

        self.steady_watts.iter().for_each(|&(component, watts)| charge(component, watts * seconds));
        // Kernels that share an SM have each counted it as active.
        let active_sm_seconds = (amounts.counters[ActiveCycles] as f64 / self.hertz).min(self.sms * seconds);
        charge(Component::ActiveSms, self.active_sm_watts * active_sm_seconds);
        charge(Component::IdleSms, self.idle_sm_watts * (self.sms * seconds - active_sm_seconds));
        for &(component, counter, joules) in &self.counter_joules {
            charge(component, amounts.counters[counter] as f64 * joules);
        }
        for (name, joules) in &self.mechanism_joules {
            charge(
                Component::Mechanisms,
                amounts.mechanism_counts.get(name).map_or(0.0, |&count| count as f64 * joules),
            );
        }
        energy
    }

    /// The doubt about a kernel or a run that the real card would not allow.
    pub(crate) fn limit_caveat(&self, energy: &Energy) -> Option<String> {
        let limit = self.limit_watts;
        (limit > 0.0 && energy.watts().is_some_and(|watts| watts > limit)).then(|| {
            format!(
                "it would draw more than the board's limit of {limit} W; a real card that kept this up would lower its \
                 clock, and so take longer at less power"
            )
        })
    }

    /// Why the figures of a kernel that does `amounts` with `energy` may be wrong.
    pub(crate) fn caveats(&self, amounts: &Amounts, energy: &Energy) -> impl Iterator<Item = String> + use<> {
        const TENSOR: &str = "its energy depends on the values that its tensor cores multiply, which the trace lacks; \
             the model takes random values, and with zeros those cores need about half as much";
        let tensor = (amounts.counters[TensorWork] > 0).then(|| TENSOR.to_owned());
        self.limit_caveat(energy).into_iter().chain(tensor)
    }
}

/// What the board uses in some stretch of time.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Energy {
    /// In joules.
    by_component: [f64; Component::ALL.len()],
    seconds: f64,
}

impl Energy {
    pub(crate) fn joules(&self) -> f64 {
        self.by_component.iter().sum()
    }

    /// Absent if no time has passed.
    pub(crate) fn watts(&self) -> Option<f64> {
        (self.seconds > 0.0).then(|| self.joules() / self.seconds)
    }

    /// The components that use any, with their joules.
    pub(crate) fn components(&self) -> impl Iterator<Item = (Component, f64)> + use<> {
        Component::ALL.iter().copied().zip(self.by_component).filter(|&(_, joules)| joules > 0.0)
    }

    /// The same, the greatest first.
    pub(crate) fn ranked(&self) -> Vec<(Component, f64)> {
        let mut components: Vec<_> = self.components().collect();
        components.sort_by(|(_, one), (_, other)| other.total_cmp(one));
        components
    }

    /// The columns that a table has for it.
    pub(crate) fn column_names() -> impl Iterator<Item = String> {
        let totals = ["energy_joules", "average_watts", "energy_delay_product"].map(String::from);
        totals.into_iter().chain(Component::ALL.iter().map(|component| format!("{}_joules", component.name())))
    }

    /// The value in each of them. If the energy is unknown, all are absent.
    pub(crate) fn columns(energy: Option<&Self>) -> impl Iterator<Item = Option<f64>> + use<> {
        let joules = energy.map(Self::joules);
        let totals = [joules, energy.and_then(Self::watts), energy.map(|energy| energy.joules() * energy.seconds)];
        let by_component = energy.map_or([None; Component::ALL.len()], |energy| energy.by_component.map(Some));
        totals.into_iter().chain(by_component)
    }
}

/// The fields that it adds to a record of JSON.
impl Serialize for Energy {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Fields<'a> {
            energy_joules: f64,
            #[serde(skip_serializing_if = "Option::is_none")]
            average_watts: Option<f64>,
            #[serde(serialize_with = "by_name")]
            energy_breakdown: &'a Energy,
        }

        fn by_name<S: Serializer>(energy: &Energy, serializer: S) -> Result<S::Ok, S::Error> {
            serializer.collect_map(energy.components().map(|(component, joules)| (component.name(), joules)))
        }

        Fields { energy_joules: self.joules(), average_watts: self.watts(), energy_breakdown: self }
            .serialize(serializer)
    }
}
