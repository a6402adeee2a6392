import numpy as np

import weft


@weft.kernel
def matmul(a: weft.Array, b: weft.Array, c: weft.Array, *, BM: int = 64, BN: int = 64) -> None:
    M, K = a.shape
    N = b.shape[1]
    assert b.shape[0] == K and c.shape == (M, N)
    for m, n in weft.tiles((M, N), (BM, BN)):
        acc = weft.zeros((BM, BN), weft.f32)
        for k in range(0, K, 16):
            acc += a.load((m, k), (BM, 16)) @ b.load((k, n), (16, BN))
        c.store((m, n), acc.to(c.dtype))


a = np.random.rand(300, 200).astype(np.float32)
b = np.random.rand(200, 100).astype(np.float32)
c = np.empty((300, 100), np.float32)
matmul(a, b, c)  # PyTorch's CUDA tensors work too, without a copy
np.testing.assert_allclose(c, a @ b, rtol=1e-4)
print("right on", weft.default_device())
