//! What CUDA says about a device: the answers of the real card, alone in a Linux machine with no display.
//!
//! Sizes come from the GPU's description. The figures that are written out here are those that Nsight Compute reports
//! for cards from sm_75 to sm_100. A feature that we lack is still reported, so that a program takes the path that it
//! would take on the card, and is told which call we lack.

mod attributes;

pub(super) use attributes::attribute;
use sha2::{Digest, Sha256};
use zerocopy::FromZeros;

use super::headers::cudaDeviceProp;
use super::message::c_text;
use crate::cpu::context::PersistingLimits;
use crate::cpu::executor::{Device, MAX_BLOCK, MAX_GRID};

/// The domain, the bus and the device, as in `cudaDeviceProp`, and then the function.
pub(super) const PCI_ADDRESS: [u32; 4] = [0, 1, 0, 0];
pub(super) const MAX_LINEAR_TEXELS: u32 = 1 << 28;
const NVIDIA: u32 = 0x10de;

/// What a card's description does not say: its number on PCI, and how many copy engines it reports.
fn pci_id_and_copy_engines(preset: &str) -> Option<(u32, u32)> {
    Some(match preset {
        "v100" => (0x1db5, 6),
        "gv100" => (0x1dba, 7),
        "rtx2060" => (0x1f08, 3),
        "a100" => (0x20b0, 3),
        "a40" => (0x2235, 2),
        "rtx-a6000" => (0x2230, 2),
        "rtx3070" => (0x2484, 2),
        "rtx3090" => (0x2204, 2),
        "l40" => (0x26b5, 2),
        "rtx4090" => (0x2684, 2),
        "h100" => (0x2330, 3),
        "h100-pcie" => (0x2331, 3),
        "h200" => (0x2335, 3),
        "rtx5090" => (0x2b85, 2),
        _ => return None,
    })
}

/// How many domains of memory synchronisation a device of this major compute capability has.
pub(super) fn memory_sync_domains(major: u32) -> u32 {
    if major >= 9 { 4 } else { 1 }
}

impl<const V12: usize, const V13: usize> cudaDeviceProp<V12, V13> {
    /// The fields that are left out are 0 on the card too.
    pub(super) fn of(device: &Device) -> Self {
        let (gpu, persisting) = (&device.properties, PersistingLimits::of(&device.gpu));
        let (pci_id, copy_engines) = pci_id_and_copy_engines(device.gpu.name()).unwrap_or((0, 2));
        let is_professional = u32::from(!gpu.product_name.contains("GeForce"));
        let is_hopper = u32::from(gpu.architecture >= 90);
        let fp32_for_each_fp64 = match gpu.architecture {
            70 | 80 | 90 | 100 => 2,
            75 => 32,
            _ => 64,
        };
        // A card's is random. This one is the same in every run.
        let digest = Sha256::digest(&gpu.product_name);
        Self {
            name: c_text(&gpu.product_name),
            uuid: std::array::from_fn(|index| digest[index]),
            major: gpu.architecture / 10,
            minor: gpu.architecture % 10,
            pciDomainID: PCI_ADDRESS[0],
            pciBusID: PCI_ADDRESS[1],
            pciDeviceID: PCI_ADDRESS[2],
            gpuPciDeviceID: [pci_id << 16 | NVIDIA; V13],
            gpuPciSubsystemID: [pci_id << 16 | NVIDIA; V13],
            deviceNumaId: [u32::MAX; V13],

            multiProcessorCount: gpu.sms,
            clockRate: [gpu.clock_mhz * 1000; V12],
            singleToDoublePrecisionPerfRatio: [fp32_for_each_fp64; V12],
            warpSize: 32,
            maxThreadsPerBlock: gpu.max_threads_per_block,
            maxThreadsDim: MAX_BLOCK,
            maxGridSize: MAX_GRID,
            maxThreadsPerMultiProcessor: gpu.max_warps_per_sm * 32,
            maxBlocksPerMultiProcessor: gpu.max_blocks_per_sm,
            regsPerBlock: gpu.registers_per_sm,
            regsPerMultiprocessor: gpu.registers_per_sm,
            sharedMemPerBlock: gpu.default_shared_bytes_per_block.into(),
            sharedMemPerBlockOptin: gpu.max_shared_bytes_per_block.into(),
            sharedMemPerMultiprocessor: gpu.shared_bytes_per_sm.into(),
            reservedSharedMemPerBlock: gpu.reserved_shared_bytes_per_block.into(),

            totalGlobalMem: gpu.memory_bytes,
            totalConstMem: 64 << 10,
            memPitch: i32::MAX as u64,
            memoryClockRate: [gpu.memory_clock_mhz * 1000; V12],
            memoryBusWidth: gpu.memory_bus_bits,
            ECCEnabled: is_professional,
            l2CacheSize: gpu.l2_kib * 1024,
            persistingL2CacheMaxSize: persisting.set_aside_bytes,
            accessPolicyMaxWindowSize: persisting.window_bytes,
            globalL1CacheSupported: 1,
            localL1CacheSupported: 1,

            textureAlignment: 512,
            texturePitchAlignment: 32,
            maxTexture1D: 131072,
            maxTexture1DMipmap: 32768,
            maxTexture1DLinear: [MAX_LINEAR_TEXELS; V12],
            maxTexture1DLayered: [32768, 2048],
            maxTexture2D: [131072, 65536],
            maxTexture2DMipmap: [32768; 2],
            maxTexture2DLinear: [131072, 65000, 2097120],
            maxTexture2DGather: [32768; 2],
            maxTexture2DLayered: [32768, 32768, 2048],
            maxTexture3D: [16384; 3],
            maxTexture3DAlt: [8192, 8192, 32768],
            maxTextureCubemap: 32768,
            maxTextureCubemapLayered: [32768, 2046],
            surfaceAlignment: 512,
            maxSurface1D: 32768,
            maxSurface1DLayered: [32768, 2048],
            maxSurface2D: [131072, 65536],
            maxSurface2DLayered: [32768, 32768, 2048],
            maxSurface3D: [16384; 3],
            maxSurfaceCubemap: 32768,
            maxSurfaceCubemapLayered: [32768, 2046],
            sparseCudaArraySupported: 1,
            deferredMappingCudaArraySupported: 1,

            deviceOverlap: [1; V12],
            asyncEngineCount: copy_engines,
            concurrentKernels: 1,
            streamPrioritiesSupported: 1,
            computePreemptionSupported: 1,
            cooperativeLaunch: 1,
            cooperativeMultiDeviceLaunch: [1; V12],
            clusterLaunch: is_hopper,
            unifiedFunctionPointers: is_hopper,
            unifiedAddressing: 1,
            canMapHostMemory: 1,
            managedMemory: 1,
            concurrentManagedAccess: 1,
            hostRegisterSupported: 1,
            hostRegisterReadOnlySupported: 1,
            canUseHostPointerForRegisteredMem: 1,
            memoryPoolsSupported: 1,
            // The bit of file descriptors.
            memoryPoolSupportedHandleTypes: 1,
            ipcEventSupported: 1,
            timelineSemaphoreInteropSupported: 1,
            gpuDirectRDMASupported: is_professional,
            // Writes are flushed by the host, and from sm_80 on they are ordered for the device that owns the memory.
            gpuDirectRDMAFlushWritesOptions: is_professional,
            gpuDirectRDMAWritesOrdering: if gpu.architecture >= 80 { 100 * is_professional } else { 0 },
            ..Self::new_zeroed()
        }
    }
}

#[cfg(test)]
mod tests {
    use warpline_sim_core::Gpu;

    #[test]
    fn every_preset_is_a_known_card() {
        assert_eq!(Gpu::preset_names().find(|name| super::pci_id_and_copy_engines(name).is_none()), None);
    }
}
