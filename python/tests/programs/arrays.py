"""Kernels of CuPy's and of numba's, on the same memory."""

import cupy
import numpy
from numba import cuda, float32


@cuda.jit
def reverse_rows(rows):
    row = cuda.shared.array(64, float32)
    row[cuda.threadIdx.x] = rows[cuda.blockIdx.x, cuda.threadIdx.x]
    cuda.syncthreads()
    rows[cuda.blockIdx.x, cuda.threadIdx.x] = row[63 - cuda.threadIdx.x]


host = numpy.random.default_rng(5).normal(size=(8, 64)).astype(numpy.float32)
device = cupy.asarray(host)
reverse_rows[8, 64](device)
numpy.testing.assert_allclose(cupy.exp(device).sum(0).get(), numpy.exp(host[:, ::-1]).sum(0), rtol=1e-5)
numpy.testing.assert_allclose((device @ device.T).get(), host @ host.T, atol=1e-4)
numpy.testing.assert_allclose(cuda.reduce(lambda a, b: a + b)(cuda.to_device(host.ravel())), host.sum(), atol=1e-3)
print("ok")
