"""A softmax, two matrix products and causal attention in Triton."""

import torch
import triton
import triton.language as tl
from compare import expect_near
from triton.tools.tensor_descriptor import TensorDescriptor

SIZE, TILE = 256, 128


@triton.jit
def softmax(rows, length, PADDED: tl.constexpr):
    columns = tl.arange(0, PADDED)
    row = rows + tl.program_id(0) * length + columns
    values = tl.load(row, mask=columns < length, other=-float("inf"))
    powers = tl.exp(values - tl.max(values, 0))
    tl.store(row, powers / tl.sum(powers, 0), mask=columns < length)


@triton.autotune([triton.Config({"TILE": tile}) for tile in [128, 64]], key=[])
@triton.jit
def gemm(a, b, c, size, TILE: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    sums = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, size, 64):
        k = start + tl.arange(0, 64)
        sums = tl.dot(tl.load(a + rows * size + k[None, :]), tl.load(b + k[:, None] * size + columns), sums)
    tl.store(c + rows * size + columns, sums)


@triton.jit
def gemm_by_descriptors(a, b_address, c, size, TILE: tl.constexpr):
    b = tl.make_tensor_descriptor(b_address, [size, size], [size, 1], [64, TILE])
    row, column = tl.program_id(0) * TILE, tl.program_id(1) * TILE
    sums = tl.zeros((TILE, TILE), tl.float32)
    for k in range(0, size, 64):
        sums = tl.dot(a.load([row, k]), b.load([k, column]), sums)
    c.store([row, column], sums.to(tl.float16))


@triton.jit
def attention(q, k, v, output, WIDTH: tl.constexpr):
    rows, width = tl.program_id(0) * 64 + tl.arange(0, 64)[:, None], tl.arange(0, WIDTH)[None, :]
    queries = tl.load(q + rows * WIDTH + width)
    highest, total = tl.full((64, 1), -float("inf"), tl.float32), tl.zeros((64, 1), tl.float32)
    sums = tl.zeros((64, WIDTH), tl.float32)
    for start in range(0, tl.program_id(0) * 64 + 1, 64):
        keys = start + tl.arange(0, 64)
        scores = tl.dot(queries, tl.load(k + keys[:, None] * WIDTH + width).T) / WIDTH**0.5
        scores = tl.where(rows >= keys[None, :], scores, -1e6)
        higher = tl.maximum(highest, tl.max(scores, 1, keep_dims=True))
        weights, decay = tl.exp(scores - higher), tl.exp(highest - higher)
        sums = tl.dot(weights.to(tl.float16), tl.load(v + keys[:, None] * WIDTH + width), sums * decay)
        highest, total = higher, total * decay + tl.sum(weights, 1, keep_dims=True)
    tl.store(output + rows * WIDTH + width, sums / total)


torch.manual_seed(4)
rows = torch.randn(6, 700)
softmax[(6,)](found := rows.cuda(), 700, 1024)
expect_near("softmax", found, rows.softmax(1), 1e-5)

a, b = torch.randn(2, SIZE, SIZE).half()
grid, product = (SIZE // TILE, SIZE // TILE), a.float() @ b.float()
found = torch.empty(SIZE, SIZE, device="cuda")
gemm[lambda tuned: (SIZE // tuned["TILE"],) * 2](a.cuda(), b.cuda(), found, SIZE)
# Sixteen blocks share the work better than four.
assert gemm.best_config.kwargs == {"TILE": 64}
expect_near("gemm", found, product, 1e-5)

triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8, device="cuda"))
found = torch.empty(SIZE, SIZE, dtype=torch.half, device="cuda")
described = TensorDescriptor.from_tensor(a.cuda(), [TILE, 64]), TensorDescriptor.from_tensor(found, [TILE, TILE])
gemm_by_descriptors[grid](described[0], b.cuda(), described[1], SIZE, TILE)
expect_near("gemm by descriptors", found, product, 2e-3)

qkv = torch.randn(3, SIZE, 64).half()
attention[(SIZE // 64,)](*qkv.cuda(), found := torch.empty(SIZE, 64, device="cuda"), 64)
expect_near("attention", found, torch.nn.functional.scaled_dot_product_attention(*qkv.float(), is_causal=True), 2e-3)
print("ok")
