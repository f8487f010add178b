//! GPU descriptions: the parameters, the presets, and what follows from them.

mod clocks;
mod description;
mod device;
mod keys;
pub(crate) mod limits;
mod mechanism;
mod mechanisms;
pub(crate) mod occupancy;
pub(crate) mod parameters;
mod peaks;
mod presets;
mod relations;

pub use self::description::GpuError;
pub use self::device::DeviceProperties;
use self::keys::Field;
pub use self::mechanism::Mechanism;
pub use self::mechanisms::Mechanisms;
pub use self::occupancy::{BlockNeeds, Occupancy, Resource};
pub(crate) use self::parameters::Parameters;
pub use self::peaks::Peaks;

/// A valid description of a GPU. Its keys are those of the TOML file, such as `l2.size_kib`.
#[derive(Clone, Debug, PartialEq)]
pub struct Gpu {
    pub(crate) parameters: Parameters,
    /// Those that it can name, and a table with the parameters of each.
    mechanisms: Mechanisms,
    mechanism_parameters: toml::Table,
}

impl Gpu {
    /// The names of the built-in descriptions.
    pub fn preset_names() -> impl Iterator<Item = &'static str> {
        presets::names()
    }

    /// The TOML text of a built-in description, in which each parameter names its source.
    pub fn preset_text(name: &str) -> Result<&'static str, GpuError> {
        Ok(presets::text(name)?)
    }

    /// A built-in description.
    pub fn preset(name: &str) -> Result<Self, GpuError> {
        Ok(presets::read(name)?.clone())
    }

    /// The name of the preset nearest to code compiled for `architecture`, which is 90 for sm_90.
    pub fn preset_for(architecture: u32) -> &'static str {
        presets::nearest(architecture)
    }

    /// The name of the preset for the device that a trace remembers. `device` is a preset's name, or the product name
    /// that CUDA reports.
    pub fn preset_of_device(device: &str) -> Option<&'static str> {
        // Older drivers leave out the maker.
        let plain = |name: &str| name.trim().to_lowercase().trim_start_matches("nvidia ").to_owned();
        let device = plain(device);
        let is_product =
            |name: &&str| Self::preset(name).is_ok_and(|gpu| plain(&gpu.parameters.device.product_name) == device);
        presets::names().find(|name| *name == device).or_else(|| presets::names().find(is_product))
    }

    /// Reads a description. With `base = "NAME"` it needs only the keys in which it differs from that preset.
    pub fn from_toml(text: &str) -> Result<Self, GpuError> {
        Mechanisms::default().read(text)
    }

    /// A copy with some keys changed, each value written as on a command line. They are checked together.
    pub fn with<K: AsRef<str>, V: AsRef<str>>(
        &self,
        changes: impl IntoIterator<Item = (K, V)>,
    ) -> Result<Self, GpuError> {
        Ok(description::change(self.clone(), changes)?)
    }

    /// The whole description as TOML, which [`Gpu::from_toml`] reads back.
    pub fn to_toml(&self) -> String {
        let Some(toml::Value::Table(mut table)) = self.parameters.get("") else { return String::new() };
        table.extend(self.mechanism_parameters.clone());
        table.to_string()
    }

    fn value(&self, key: &str) -> Option<toml::Value> {
        let of_mechanism = |(mechanism, name)| self.mechanism_parameters.get(mechanism)?.get::<&str>(name).cloned();
        self.parameters.get(key).or_else(|| key.split_once('.').and_then(of_mechanism))
    }

    /// The value of a numeric key.
    pub fn number(&self, key: &str) -> Option<f64> {
        keys::number(&self.value(key)?)
    }

    /// Whether a key takes only whole numbers.
    pub fn is_whole_number(&self, key: &str) -> bool {
        self.value(key).is_some_and(|value| value.is_integer())
    }

    /// Its short name.
    pub fn name(&self) -> &str {
        &self.parameters.name
    }

    /// The product that it describes.
    pub fn title(&self) -> &str {
        &self.parameters.title
    }

    /// The hardware measurements that it was checked against, if any.
    pub fn checked_against(&self) -> Option<&str> {
        Some(self.parameters.checked_against.as_str()).filter(|text| !text.is_empty())
    }

    /// The card whose measured power its energies come from. Without one, its energy is unknown.
    pub fn energy_source(&self) -> Option<&str> {
        Some(self.parameters.energy.source.trim()).filter(|text| !text.is_empty())
    }

    /// The same GPU, with its energy unknown.
    pub fn without_energy(&self) -> Self {
        let mut gpu = self.clone();
        gpu.parameters.energy.source.clear();
        gpu
    }

    /// Its architecture: 90 for sm_90.
    pub fn architecture(&self) -> u32 {
        self.parameters.architecture
    }

    /// Whether the real card can run machine code that was compiled for `architecture`.
    pub fn runs(&self, architecture: u32) -> bool {
        architecture / 10 == self.parameters.architecture / 10 && architecture <= self.parameters.architecture
    }

    /// The most that it can do in a cycle.
    pub fn peaks(&self) -> Peaks {
        Peaks::of(&self.parameters)
    }

    /// What CUDA would tell a program about it.
    pub fn device_properties(&self) -> DeviceProperties {
        DeviceProperties::of(&self.parameters)
    }

    /// How many such blocks an SM holds at once. It is 0 for a block that a program cannot launch.
    pub fn blocks_per_sm(&self, needs: BlockNeeds) -> u32 {
        if needs.threads > self.parameters.device.max_block_threads.into() {
            return 0;
        }
        occupancy::of(needs, &self.parameters).map_or(0, |(_, occupancy)| occupancy.blocks)
    }

    /// How many all the SMs hold, which is one wave.
    pub fn resident_blocks(&self, needs: BlockNeeds) -> u64 {
        u64::from(self.blocks_per_sm(needs)) * u64::from(self.parameters.sm.count)
    }

    /// The shared memory that each block can be allocated if an SM is to hold `blocks` of them.
    pub fn shared_bytes_for_each(&self, blocks: u32, carveout_percent: Option<u8>) -> u32 {
        occupancy::shared_bytes_for_each(blocks, carveout_percent, &self.parameters) as u32
    }

    /// The largest block that a program can launch if each thread has `registers` registers.
    pub fn max_threads_per_block(&self, registers: u32) -> u32 {
        let threads = 32 * occupancy::warps_by_registers(registers, &self.parameters);
        threads.min(self.parameters.device.max_block_threads.into()) as u32
    }

    /// The shared memory that a block takes when it asks for `bytes`, with the driver's reserve and the rounding.
    pub fn allocated_shared_bytes(&self, bytes: u32) -> u32 {
        occupancy::allocated_shared_bytes(bytes, &self.parameters).try_into().unwrap_or(u32::MAX)
    }
}

#[cfg(test)]
impl Parameters {
    /// The `h100` preset with some keys changed, for the tests of a single unit.
    pub(crate) fn h100(changes: &[(&str, &str)]) -> Self {
        Gpu::preset("h100").unwrap().with(changes.iter().copied()).unwrap().parameters
    }

    /// The built-in policies that it names.
    pub(crate) fn policies(&self) -> crate::policy::Policies {
        let (mechanisms, mechanism_parameters) = Default::default();
        Gpu { parameters: self.clone(), mechanisms, mechanism_parameters }.policies()
    }
}
