//! Copies and memsets, of one, two or three dimensions. Each call becomes a [`Memcpy`] or a [`Memset`].
// The functions have the parameters of CUDA's.
#![allow(clippy::too_many_arguments)]

use warpline_parser::{Command, CopyKind, StreamId};

use crate::cpu::api::arguments::{Order, Pointer};
use crate::cpu::api::headers::{self, cudaExtent, cudaMemcpy3DParms, cudaPitchedPtr};
use crate::cpu::api::table::{Table, WhileBusy};
use crate::cpu::context::{
    Answer, Current, Memcpy, MemoryKind, Memset, Operation, Rows, Status, require, require_that,
};

/// A copy of pageable memory up to this size travels with its command, so the host need not wait for it.
const QUEUED_COPY_BYTES: u64 = 64 << 10;

pub(super) fn add_calls(table: &mut Table) {
    table.add_with_async("cudaMemcpy", memcpy);
    table.add_with_async("cudaMemcpyPeer", memcpy_peer);
    table.add_with_async("cudaMemcpyToSymbol", memcpy_to_symbol);
    table.add_with_async("cudaMemcpyFromSymbol", memcpy_from_symbol);
    table.add_with_async("cudaMemcpyToArray", memcpy_to_array);
    table.add_with_async("cudaMemcpyFromArray", memcpy_from_array);
    table.add_with_async("cudaMemcpy2D", memcpy_2d);
    table.add_with_async("cudaMemcpy2DToArray", memcpy_2d_to_array);
    table.add_with_async("cudaMemcpy2DFromArray", memcpy_2d_from_array);
    table.add_with_async("cudaMemcpy3D", memcpy_3d);
    table.add_with_async("cudaMemset", memset);
    table.add_with_async("cudaMemset2D", memset_2d);
    table.add_with_async("cudaMemset3D", memset_3d);
    table.set_while_busy(WhileBusy::IsQueuedCopy, "cudaMemcpyAsync");
    table.set_while_busy(WhileBusy::IsQueued, "cudaMemcpyPeerAsync cudaMemsetAsync cudaMemset2DAsync");
}

fn memcpy(cuda: &mut Current, to: u64, from: u64, bytes: u64, kind: u32, order: Order) -> Answer {
    copy(cuda, Memcpy { to: Rows::single(to), from: Rows::single(from), extent: [bytes, 1, 1] }, kind, order)
}

fn memcpy_peer(
    cuda: &mut Current,
    to: u64,
    to_device: u32,
    from: u64,
    from_device: u32,
    bytes: u64,
    order: Order,
) -> Answer {
    require([to_device, from_device] == [0, 0], Status::InvalidDevice)?;
    memcpy(cuda, to, from, bytes, headers::cudaMemcpyDefault, order)
}

fn memcpy_to_symbol(
    cuda: &mut Current,
    to: u64,
    from: u64,
    bytes: u64,
    offset: u64,
    kind: u32,
    order: Order,
) -> Answer {
    let to = in_variable(cuda, to, offset, bytes)?;
    memcpy(cuda, to, from, bytes, kind, order)
}

fn memcpy_from_symbol(
    cuda: &mut Current,
    to: u64,
    from: u64,
    bytes: u64,
    offset: u64,
    kind: u32,
    order: Order,
) -> Answer {
    let from = in_variable(cuda, from, offset, bytes)?;
    memcpy(cuda, to, from, bytes, kind, order)
}

fn memcpy_to_array(
    cuda: &mut Current,
    to: u64,
    x: u64,
    y: u64,
    from: u64,
    bytes: u64,
    kind: u32,
    order: Order,
) -> Answer {
    memcpy(cuda, in_array(cuda, to, x, y)?.address, from, bytes, kind, order)
}

fn memcpy_from_array(
    cuda: &mut Current,
    to: u64,
    from: u64,
    x: u64,
    y: u64,
    bytes: u64,
    kind: u32,
    order: Order,
) -> Answer {
    memcpy(cuda, to, in_array(cuda, from, x, y)?.address, bytes, kind, order)
}

pub(in crate::cpu::api) fn memcpy_2d(
    cuda: &mut Current,
    to: Rows,
    from: Rows,
    width: u64,
    height: u64,
    kind: u32,
    order: Order,
) -> Answer {
    copy(cuda, Memcpy { to, from, extent: [width, height, 1] }, kind, order)
}

fn memcpy_2d_to_array(
    cuda: &mut Current,
    to: u64,
    x: u64,
    y: u64,
    from: Rows,
    width: u64,
    height: u64,
    kind: u32,
    order: Order,
) -> Answer {
    memcpy_2d(cuda, in_array(cuda, to, x, y)?, from, width, height, kind, order)
}

fn memcpy_2d_from_array(
    cuda: &mut Current,
    to: Rows,
    from: u64,
    x: u64,
    y: u64,
    width: u64,
    height: u64,
    kind: u32,
    order: Order,
) -> Answer {
    memcpy_2d(cuda, to, in_array(cuda, from, x, y)?, width, height, kind, order)
}

fn memcpy_3d(cuda: &mut Current, parameters: Pointer<cudaMemcpy3DParms>, order: Order) -> Answer {
    let parameters = parameters.read(cuda.host)?;
    copy(cuda, copy_of(cuda, &parameters)?, parameters.kind, order)
}

pub(super) fn copy_of(cuda: &Current, parameters: &cudaMemcpy3DParms) -> Answer<Memcpy> {
    // Where an array takes part, the width counts its texels and not bytes.
    let side = |array: u64, [x, y, z]: [u64; 3], pointer: cudaPitchedPtr| -> Answer<_> {
        if array == 0 {
            return Ok((pitched(pointer).at([x, y, z]), None));
        }
        require_that(pointer.ptr == 0, Status::InvalidValue, "a side of the copy is both an array and a pointer")?;
        let array = cuda.context.array(array)?;
        let texel_bytes = array.channels.texel_bytes();
        Ok((Rows::of(array).at([x.wrapping_mul(texel_bytes), y, z]), Some(texel_bytes)))
    };
    let (to, to_texel_bytes) = side(parameters.dstArray, parameters.dstPos, parameters.dstPtr)?;
    let (from, from_texel_bytes) = side(parameters.srcArray, parameters.srcPos, parameters.srcPtr)?;
    let cudaExtent { width, height, depth } = parameters.extent;
    let width = width.saturating_mul(to_texel_bytes.or(from_texel_bytes).unwrap_or(1));
    Ok(Memcpy { to, from, extent: [width, height, depth] })
}

fn memset(cuda: &mut Current, to: u64, value: u32, bytes: u64, order: Order) -> Answer {
    memset_2d(cuda, Rows::single(to), value, bytes, 1, order)
}

fn memset_2d(cuda: &mut Current, to: Rows, value: u32, width: u64, height: u64, order: Order) -> Answer {
    fill(cuda, Memset { to, value, element_bytes: 1, extent: [width, height, 1] }, order)
}

fn memset_3d(
    cuda: &mut Current,
    to: Pointer<cudaPitchedPtr>,
    value: u32,
    extent: Pointer<cudaExtent>,
    order: Order,
) -> Answer {
    let (to, cudaExtent { width, height, depth }) = (pitched(to.read(cuda.host)?), extent.read(cuda.host)?);
    fill(cuda, Memset { to, value, element_bytes: 1, extent: [width, height, depth] }, order)
}

fn pitched(pointer: cudaPitchedPtr) -> Rows {
    Rows { address: pointer.ptr, pitch: pointer.pitch, height: pointer.ysize }
}

/// The address of `bytes` bytes at `offset` in a variable.
pub(super) fn in_variable(cuda: &mut Current, symbol: u64, offset: u64, bytes: u64) -> Answer<u64> {
    let (address, size) = cuda.variable(symbol)?;
    require(offset.saturating_add(bytes) <= size, Status::InvalidValue).map(|()| address + offset)
}

/// The rows of an array from byte `x` of row `y` on.
fn in_array(cuda: &Current, array: u64, x: u64, y: u64) -> Answer<Rows> {
    cuda.context.array(array).map(|array| Rows::of(array).at([x, y, 0]))
}

/// Checks a copy against the `cudaMemcpyKind` that the program gave.
pub(super) fn check_copy(cuda: &Current, copy: &Memcpy, kind: u32) -> Answer {
    let [knows_destination, knows_source] =
        [copy.to, copy.from].map(|side| cuda.context.kind_of(side.address).is_some());
    let fits_its_kind = match kind {
        headers::cudaMemcpyHostToHost | headers::cudaMemcpyDefault => true,
        headers::cudaMemcpyHostToDevice => knows_destination,
        headers::cudaMemcpyDeviceToHost => knows_source,
        headers::cudaMemcpyDeviceToDevice => knows_destination && knows_source,
        _ => return Err(Status::InvalidMemcpyDirection.into()),
    };
    if copy.extent.contains(&0) {
        return Ok(());
    }
    // NVIDIA's own samples give a single row no pitch.
    let fits = |rows: Rows| copy.extent[0] <= rows.pitch || rows.pitch == 0 && copy.extent[1..] == [1, 1];
    require_that(fits(copy.to) && fits(copy.from), Status::InvalidPitchValue, "a row is wider than its pitch")?;
    require_that(fits_its_kind, Status::InvalidValue, "a pointer that the direction puts on the device is not there")
}

/// The number of the stream in which an operation runs now. There is none in a capture, which only `Async` calls join.
fn running_stream(cuda: &mut Current, order: Order) -> Answer<Option<StreamId>> {
    let is_captured = order.is_async && cuda.context.capture_point(order.stream)?.is_some();
    if is_captured { Ok(None) } else { cuda.uncaptured(order.stream).map(Some) }
}

fn copy(cuda: &mut Current, copy: Memcpy, kind: u32, order: Order) -> Answer {
    let stream = running_stream(cuda, order)?;
    check_copy(cuda, &copy, kind)?;
    if copy.extent.contains(&0) {
        return Ok(());
    }
    cuda.run(order.stream, &Operation::Memcpy(copy))?;
    let Some(stream) = stream else { return Ok(()) };
    // Even an asynchronous copy makes the host wait if the driver has to pass it through a pinned buffer of its own.
    let host_waits = match copy.direction(cuda.context) {
        Some(CopyKind::DeviceToDevice) => false,
        Some(CopyKind::HostToDevice) => {
            !order.is_async || cuda.context.is_pageable(copy.from.address) && copy.bytes() > QUEUED_COPY_BYTES
        }
        Some(CopyKind::DeviceToHost) => !order.is_async || cuda.context.is_pageable(copy.to.address),
        None => true,
    };
    if host_waits { cuda.synchronize(Command::SynchronizeStream(stream)) } else { Ok(()) }
}

/// Runs a memset. The host waits only for one of pinned memory that is not `Async`.
pub(in crate::cpu::api) fn fill(cuda: &mut Current, fill: Memset, order: Order) -> Answer {
    let stream = running_stream(cuda, order)?;
    if fill.extent.contains(&0) {
        return Ok(());
    }
    let has_room = fill.extent[0] <= fill.to.pitch || fill.extent[1..] == [1, 1];
    require_that(has_room, Status::InvalidValue, "the width exceeds the pitch")?;
    cuda.run(order.stream, &Operation::Memset(fill))?;
    let Some(stream) = stream else { return Ok(()) };
    let host_waits = !order.is_async && cuda.context.kind_of(fill.to.address) == Some(MemoryKind::Pinned);
    if host_waits { cuda.synchronize(Command::SynchronizeStream(stream)) } else { Ok(()) }
}
