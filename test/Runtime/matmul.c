// A C program that links only the runtime loads a bundle and runs it.

// RUN: weft-compile %examples/mali/matmul_f32.mlir --target vulkan -o %t.weft
// RUN: clang -std=c99 -Wall -Wextra -Wpedantic -Werror %s -o %t \
// RUN:   -I%include -L%build/lib -lweft-runtime -Wl,-rpath,%build/lib
// RUN: %t %t.weft | FileCheck %s
// RUN: not %t %s 2>&1 | FileCheck %s --check-prefix=WRONG-FILE

// CHECK: 22 28
// CHECK-NEXT: 49 64
// CHECK-NEXT: refused: {{.*}} b needs a row for each column of a
// WRONG-FILE: matmul.c': not a Weft bundle

// The library links neither LLVM nor a driver, and exports only its API.
// RUN: llvm-readelf --needed-libs %build/lib/libweft-runtime.so \
// RUN:   | not grep -iE 'llvm|mlir|cuda|vulkan'
// RUN: llvm-nm --dynamic --defined-only %build/lib/libweft-runtime.so \
// RUN:   | not grep -v ' T weft[A-Z]'

#include "weft-c/Runtime.h"

#include <stdio.h>
#include <stdlib.h>

static void check(WeftStatus status) {
  if (status != WeftSuccess) {
    fprintf(stderr, "error: %s\n", weftGetLastError());
    exit(1);
  }
}

static WeftArgument matrix(WeftBuffer *buffer, uint64_t offset,
                           const int64_t *shape) {
  WeftArgument argument = {.structSize = sizeof(argument),
                           .type = WeftTypeF32,
                           .rank = 2,
                           .buffer = buffer,
                           .offset = offset,
                           .shape = shape};
  return argument;
}

int main(int argc, char **argv) {
  WeftDevice *device;
  WeftProgram *program;
  const WeftKernel *kernel;
  WeftQueue *queue;
  WeftBuffer *buffer;
  check(weftDeviceOpen("vulkan", &device));
  check(weftProgramLoadFile(device, argv[argc - 1], &program));
  check(weftProgramFindKernel(program, "matmul_f32", &kernel));
  check(weftQueueCreate(device, &queue));

  // Both operands are views of the same six numbers, and the product follows.
  const float numbers[6] = {1, 2, 3, 4, 5, 6};
  float product[4];
  check(weftBufferAllocate(device, sizeof(numbers) + sizeof(product),
                           WeftMemoryDevice, &buffer));
  check(weftBufferWrite(buffer, 0, numbers, sizeof(numbers)));
  const int64_t wide[2] = {2, 3}, tall[2] = {3, 2}, square[2] = {2, 2};
  WeftArgument arguments[3] = {matrix(buffer, 0, wide), matrix(buffer, 0, tall),
                               matrix(buffer, sizeof(numbers), square)};
  check(weftQueueLaunch(queue, kernel, arguments, 3));
  check(weftQueueWait(queue));
  check(weftBufferRead(buffer, sizeof(numbers), product, sizeof(product)));
  printf("%g %g\n%g %g\n", product[0], product[1], product[2], product[3]);

  arguments[1].shape = wide;
  if (weftQueueLaunch(queue, kernel, arguments, 3) == WeftRefused)
    printf("refused: %s\n", weftGetLastError());

  weftBufferDestroy(buffer);
  weftQueueDestroy(queue);
  weftProgramDestroy(program);
  weftDeviceDestroy(device);
  return 0;
}
