// The ops that read and write memory.

#ifndef WEFT_LIB_REFERENCE_ACCESSES_H
#define WEFT_LIB_REFERENCE_ACCESSES_H

#include "Reference/Frame.h"

namespace weft::reference {

Status runLoad(Frame &frame, Memory &memory, const Instruction &op,
               const Numbers &start);
void runStore(Frame &frame, Memory &memory, const Instruction &op,
              const Numbers &start);
Status runGather(Frame &frame, Memory &memory, const Instruction &op);
Status runScatter(Frame &frame, Memory &memory, const Instruction &op);
Status runAtomic(Frame &frame, Memory &memory, const Instruction &op);

} // namespace weft::reference

#endif // WEFT_LIB_REFERENCE_ACCESSES_H
