"""Kernels as a user would write them from the manual. They need no PyTorch."""

# The candidates for each kernel's `TILE` on Hopper. The benchmark takes the fastest.
TILES: dict[str, list[tuple[int, ...]]] = {
    "gated": [(128, 128, 64)],
    "gelu_residual": [(128, 256, 64), (128, 128, 64)],
    "gathered": [(128, 256, 64)],
    "block_fp8": [(192, 128, 128), (128, 128, 128)],
    "int4_decode": [(16, 64, 256)],
    "int4_prefill": [(128, 128, 64)],
    "paged_decode": [(16, 64)],
    "capped_attention": [(128, 128)],
    "q4k_matvec": [(16, 4), (4, 16)],
    "convolution": [(128, 128, 64), (128, 160, 64), (128, 224, 64)],
    "column_statistics": [(32, 128), (64, 128), (64, 64)],
    "recurrence": [(64, 64), (128, 32), (32, 128)],
    "low_rank": [(128, 256, 64), (128, 192, 64), (128, 128, 64)],
    "cross_entropy": [(1, 2048), (1, 4096), (4, 1024)],
    "nearest_centroid": [(128, 128), (128, 64), (256, 64)],
}
