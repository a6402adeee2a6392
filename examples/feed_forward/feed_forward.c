// One int4 feed-forward layer of a language model, in one submission:
//
//   h = rms_norm(x) * gains
//   y = (silu(h @ gate) * (h @ up)) @ down
//
// Run it in the folder that export.py wrote. It reads the rows of x from
// input.f16, and writes y to output.f16.

#include "weft-c/Weights.h"

#include <stdio.h>
#include <stdlib.h>

static const int64_t kF16Bytes = 2;

static void check(WeftStatus status) {
  if (status != WeftSuccess) {
    (void)fprintf(stderr, "error: %s\n", weftGetLastError());
    exit(1);
  }
}

static void checkFile(int succeeded, const char *path) {
  if (!succeeded) {
    (void)fprintf(stderr, "error: can't read or write all of %s\n", path);
    exit(1);
  }
}

/// Where memory is unified, kernels use the very bytes that the host maps.
static WeftBuffer *allocate(WeftDevice *device, int64_t elements) {
  WeftBuffer *buffer;
  check(weftBufferAllocate(device, elements * kF16Bytes, WeftMemoryMappable,
                           &buffer));
  return buffer;
}

static WeftBuffer *load(WeftDevice *device, const char *path,
                        int64_t *elements) {
  FILE *file = fopen(path, "rb");
  checkFile(file && fseek(file, 0, SEEK_END) == 0, path);
  *elements = ftell(file) / kF16Bytes;
  WeftBuffer *buffer = allocate(device, *elements);
  void *data;
  check(weftBufferMap(buffer, &data));
  checkFile(fseek(file, 0, SEEK_SET) == 0 &&
                fread(data, kF16Bytes, *elements, file) == (size_t)*elements &&
                fclose(file) == 0,
            path);
  return buffer;
}

static void save(WeftBuffer *buffer, int64_t elements, const char *path) {
  void *data;
  check(weftBufferMap(buffer, &data));
  FILE *file = fopen(path, "wb");
  checkFile(file &&
                fwrite(data, kF16Bytes, elements, file) == (size_t)elements &&
                fclose(file) == 0,
            path);
}

static WeftArgument array(WeftBuffer *buffer, uint32_t rank,
                          const int64_t *shape) {
  return (WeftArgument){.structSize = sizeof(WeftArgument),
                        .type = WeftTypeF16,
                        .rank = rank,
                        .buffer = buffer,
                        .shape = shape};
}

/// Only records the launch.
static void launch(WeftQueue *queue, WeftProgram *program, const char *name,
                   const WeftArgument *arguments, size_t count) {
  const WeftKernel *kernel;
  check(weftProgramFindKernel(program, name, &kernel));
  check(weftQueueLaunch(queue, kernel, arguments, count));
}

static void project(WeftQueue *queue, WeftProgram *program, WeftArgument in,
                    const WeftWeight *weight, WeftArgument out) {
  // A weight with zeros or a permutation would pass those next.
  WeftArgument codes = {.structSize = sizeof(codes)}, scales = codes;
  check(weftWeightGetArgument(weight, WeftWeightCodes, &codes));
  check(weftWeightGetArgument(weight, WeftWeightScales, &scales));
  const WeftArgument arguments[] = {in, codes, scales, out};
  launch(queue, program, "project", arguments, 4);
}

int main(int argc, char **argv) {
  WeftDevice *device;
  WeftProgram *program;
  WeftQueue *queue;
  WeftWeight *gateUp, *down;
  WeftWeightInfo info = {.structSize = sizeof(info)};
  check(weftDeviceOpen(argc > 1 ? argv[1] : "vulkan", &device));
  check(weftProgramLoadFile(device, "layer.weft", &program));
  check(weftQueueCreate(device, &queue));
  check(weftWeightLoadFile(device, "weights.safetensors", "gate_up", &gateUp));
  check(weftWeightLoadFile(device, "weights.safetensors", "down", &down));
  check(weftWeightGetInfo(down, &info));

  int64_t inputCount, gainCount;
  WeftBuffer *input = load(device, "input.f16", &inputCount);
  WeftBuffer *gains = load(device, "gains.f16", &gainCount);
  const int64_t hidden = info.n, inner = info.k, rows = inputCount / hidden;
  WeftBuffer *normed = allocate(device, rows * hidden);
  WeftBuffer *both = allocate(device, rows * 2 * inner);
  WeftBuffer *active = allocate(device, rows * inner);
  WeftBuffer *output = allocate(device, rows * hidden);

  const int64_t narrow[] = {rows, hidden}, wide[] = {rows, inner};
  const int64_t doubled[] = {rows, 2 * inner}, halfStrides[] = {2 * inner, 1};
  const float epsilon = 1e-6F;
  const WeftArgument norm[] = {array(input, 2, narrow),
                               array(gains, 1, &gainCount),
                               {.structSize = sizeof(WeftArgument),
                                .type = WeftTypeF32,
                                .scalar = &epsilon},
                               array(normed, 2, narrow)};
  // Gate and up are the left and right halves of one product.
  WeftArgument activate[] = {array(both, 2, wide), array(both, 2, wide),
                             array(active, 2, wide)};
  activate[0].strides = activate[1].strides = halfStrides;
  activate[1].offset = inner * kF16Bytes;

  launch(queue, program, "norm", norm, 4);
  project(queue, program, norm[3], gateUp, array(both, 2, doubled));
  launch(queue, program, "activate", activate, 3);
  project(queue, program, activate[2], down, array(output, 2, narrow));
  check(weftQueueWait(queue));

  save(output, rows * hidden, "output.f16");
  printf("ran %d rows on %s\n", (int)rows, weftDeviceGetName(device));

  WeftBuffer *buffers[] = {input, gains, normed, both, active, output};
  for (size_t index = 0; index < sizeof(buffers) / sizeof(buffers[0]); ++index)
    weftBufferDestroy(buffers[index]);
  weftWeightDestroy(gateUp);
  weftWeightDestroy(down);
  weftQueueDestroy(queue);
  weftProgramDestroy(program);
  weftDeviceDestroy(device);
  return 0;
}
