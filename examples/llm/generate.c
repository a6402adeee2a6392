// Continues a prompt of token ids with the model that export.py wrote. It needs
// no Python and no LLVM.
//
//   generate [-d DEVICE] [-n TOKENS] [-t TEMPERATURE] [-k TOP_K] [-p TOP_P]
//            [-s SEED] FOLDER ID...

#define _POSIX_C_SOURCE 200809L // NOLINT: it asks for getopt and clock_gettime.

#include "weft-c/Weights.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { CacheRank = 6, ContextDim = 4, MostStopTokens = 16, PathBytes = 4096 };

/// What model.txt holds.
typedef struct Model {
  int64_t cacheShape[CacheRank];
  int64_t vocabulary;
  int64_t stopTokens[MostStopTokens];
  int stopCount;
} Model;

static void fail(const char *message, const char *detail) {
  (void)fprintf(stderr, "error: %s%s\n", message, detail);
  exit(1);
}

static void check(WeftStatus status) {
  if (status != WeftSuccess)
    fail(weftGetLastError(), "");
}

static double parseNumber(const char *text) {
  char *end;
  double number = strtod(text, &end);
  if (end == text || *end != '\0' || !(number >= 0 && number <= 0x1p53))
    fail("expected a number from 0 on, not ", text);
  return number;
}

/// Valid until the next call.
static const char *join(const char *folder, const char *name) {
  static char path[PathBytes];
  if (snprintf(path, sizeof path, "%s/%s", folder, name) >= PathBytes)
    fail("the path is too long: ", folder);
  return path;
}

static Model readModel(const char *path) {
  FILE *file = fopen(path, "r");
  if (!file)
    fail("can't read ", path);
  Model model = {0};
  char word[32];
  int count = 0;
  for (; fscanf(file, "%31s", word) == 1; ++count) {
    int64_t number = (int64_t)parseNumber(word);
    if (count < CacheRank)
      model.cacheShape[count] = number;
    else if (count == CacheRank)
      model.vocabulary = number;
    else if (model.stopCount < MostStopTokens)
      model.stopTokens[model.stopCount++] = number;
  }
  if (fclose(file) != 0 || count <= CacheRank)
    fail("the cache's shape and the vocabulary are missing from ", path);
  return model;
}

static int isStop(const Model *model, int32_t token) {
  for (int index = 0; index < model->stopCount; ++index)
    if (model->stopTokens[index] == token)
      return 1;
  return 0;
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/// The program's last arguments, which follow the weights.
enum { Cache, Lengths, Tokens, Seed, Temperature, TopK, TopP, OwnCount };

/// Fills in the weights, and the type and rank of the others.
static WeftArgument *makeArguments(const WeftKernel *step,
                                   const WeftWeightSet *weights, size_t count) {
  WeftArgument *arguments = calloc(count, sizeof(WeftArgument));
  if (!arguments || count < OwnCount)
    fail("the bundle is not one from export.py", "");
  for (size_t index = 0; index < count; ++index) {
    const char *name;
    arguments[index].structSize = sizeof(WeftArgument);
    check(weftKernelDescribeArgument(step, index, &name, &arguments[index]));
    if (index < count - OwnCount)
      check(weftWeightSetFind(weights, name, &arguments[index]));
  }
  return arguments;
}

static void allocate(WeftDevice *device, WeftArgument *array,
                     const int64_t *shape) {
  int isHalf = array->type == WeftTypeF16 || array->type == WeftTypeBF16;
  uint64_t bytes = isHalf ? 2 : 4;
  for (uint32_t dim = 0; dim < array->rank; ++dim)
    bytes *= shape[dim];
  array->shape = shape;
  check(weftBufferAllocate(device, bytes, WeftMemoryDevice, &array->buffer));
}

int main(int argc, char **argv) {
  const char *deviceName = NULL;
  int64_t most = 128, seed = 0, topK = 0;
  float temperature = 0, topP = 1;
  for (int option; (option = getopt(argc, argv, "d:n:t:k:p:s:")) != -1;) {
    if (option == 'd')
      deviceName = optarg;
    else if (option == 'n')
      most = (int64_t)parseNumber(optarg);
    else if (option == 't')
      temperature = (float)parseNumber(optarg);
    else if (option == 'k')
      topK = (int64_t)parseNumber(optarg);
    else if (option == 'p')
      topP = (float)parseNumber(optarg);
    else if (option == 's')
      seed = (int64_t)parseNumber(optarg);
    else
      return 1;
  }
  if (topP > 1)
    fail("-p goes from 0 to 1", "");
  if (argc - optind < 2)
    fail("expected a folder, and then the prompt's token ids", "");
  const char *folder = argv[optind++];
  const Model model = readModel(join(folder, "model.txt"));
  const int64_t context = model.cacheShape[ContextDim], length = argc - optind;
  if (length > context) {
    (void)fprintf(stderr,
                  "error: the prompt has %lld tokens, but the context holds 1 "
                  "to %lld\n",
                  (long long)length, (long long)context);
    return 1;
  }

  WeftDevice *device;
  WeftQueue *queue;
  WeftProgram *program;
  WeftWeightSet *weights;
  const WeftKernel *step;
  check(weftDeviceOpen(deviceName, &device));
  check(weftQueueCreate(device, &queue));
  check(weftProgramLoadFile(device, join(folder, "model.weft"), &program));
  check(weftProgramFindKernel(program, "step", &step));
  check(weftWeightSetLoadFile(device, join(folder, "weights.safetensors"),
                              &weights));
  const size_t count = weftKernelGetArgumentCount(step);
  WeftArgument *arguments = makeArguments(step, weights, count);
  WeftArgument *own = arguments + count - OwnCount;

  const int64_t batch = 1;
  int64_t tokensShape[] = {batch, length};
  allocate(device, &own[Cache], model.cacheShape);
  allocate(device, &own[Lengths], &batch);
  allocate(device, &own[Tokens], tokensShape);
  own[Seed].scalar = &seed;
  own[Temperature].scalar = &temperature;
  own[TopK].scalar = &topK;
  own[TopP].scalar = &topP;
  int32_t token = 0;
  check(weftBufferWrite(own[Lengths].buffer, 0, &token, sizeof token));
  for (int64_t index = 0; index < length; ++index) {
    double id = parseNumber(argv[optind + index]);
    if (id >= (double)model.vocabulary || id != (int32_t)id)
      fail("the vocabulary has no token ", argv[optind + index]);
    token = (int32_t)id;
    check(weftBufferWrite(own[Tokens].buffer, index * sizeof token, &token,
                          sizeof token));
  }

  int64_t made = 0;
  double start = 0, end = 0;
  for (; made < most && length + made <= context; ++made) {
    check(weftQueueLaunch(queue, step, arguments, count));
    check(weftQueueWait(queue));
    // From now on every call is the same: on the last token, which it replaces.
    tokensShape[1] = 1;
    own[Tokens].offset = (length - 1) * sizeof token;
    check(weftBufferRead(own[Tokens].buffer, own[Tokens].offset, &token,
                         sizeof token));
    if (token < 0)
      fail("the activations overflow; export the model with --dtype f32", "");
    if (isStop(&model, token))
      break;
    printf("%d ", token);
    (void)fflush(stdout);
    end = now();
    // The first steps compile and record.
    start = made <= 2 ? end : start;
  }
  printf("\n");
  (void)fprintf(stderr, "%lld tokens on %s", (long long)made,
                weftDeviceGetName(device));
  if (made > 3)
    (void)fprintf(stderr, ", %.1f a second",
                  (double)(made - 3) / (end - start));
  (void)fprintf(stderr, "\n");
  if (length + made > context)
    (void)fprintf(stderr, "The context of %lld tokens is full.\n",
                  (long long)context);

  for (int index = Cache; index <= Tokens; ++index)
    weftBufferDestroy(own[index].buffer);
  free(arguments);
  weftWeightSetDestroy(weights);
  weftQueueDestroy(queue);
  weftProgramDestroy(program);
  weftDeviceDestroy(device);
  return 0;
}
