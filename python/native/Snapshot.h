// The Python values that a translation depends on, checked at each launch.

#ifndef WEFT_PYTHON_NATIVE_SNAPSHOT_H
#define WEFT_PYTHON_NATIVE_SNAPSHOT_H

#include "Bindings.h"

#include <vector>

namespace weft::python {

class Snapshot {
public:
  Snapshot() = default;
  /// Borrows a list of `weft._launching.snapshot.Reading`.
  explicit Snapshot(nb::handle list);

  bool isCurrent() const;

private:
  struct Reading {
    /// A dict that is asked for `key`; a function whose attribute `key` is; or,
    /// if that is `None`, a function of no arguments.
    nb::handle source;
    nb::handle key;
    /// `NotImplemented` for a key that is absent.
    nb::handle value;

    bool isCurrent() const;
  };

  std::vector<Reading> readings;
};

} // namespace weft::python

#endif // WEFT_PYTHON_NATIVE_SNAPSHOT_H
