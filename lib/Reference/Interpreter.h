// Runs a program a tile at a time.

#ifndef WEFT_LIB_REFERENCE_INTERPRETER_H
#define WEFT_LIB_REFERENCE_INTERPRETER_H

#include "Reference/Memory.h"
#include "Reference/Program.h"

#include <functional>

namespace weft::reference {

/// Runs one iteration of the `scf.forall`, numbered in row-major order, and
/// gives the work that it took, in the units of `CheckOptions::workBudget`.
using RunTile = std::function<Result<uint64_t>(int64_t tile)>;

/// Chooses which tiles run. `counts` has the trips of each dimension, whose
/// product fits in 64 bits.
using WalkTiles =
    std::function<Status(const Shape &counts, const RunTile &run)>;

/// Runs every tile, in order.
Status walkAll(const Shape &counts, const RunTile &runTile);

/// `arguments` must have passed `checkCall`.
Status interpret(const Program &program,
                 std::span<const CallArgument> arguments, Memory &memory,
                 Rules rules, const WalkTiles &walk);

} // namespace weft::reference

#endif // WEFT_LIB_REFERENCE_INTERPRETER_H
