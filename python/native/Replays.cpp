#include "Replays.h"

#include "Gil.h"
#include "Key.h"
#include "Lifetime.h"
#include "Torch.h"

#include "llvm/ADT/StringMap.h"

namespace weft::python {
namespace {

/// An array that a call is given or allocates.
struct Source {
  uint64_t address;
  const void *buffer;
  /// What the caller knows it as.
  nb::handle object;
  /// PyTorch's tensor behind it, if any.
  nb::handle tensor;
};

struct Recording {
  std::vector<RecordedLaunch> launches;
  std::vector<nb::object> allocations;
};

/// Sources are numbered: those given, the results, and then one allocation that
/// holds all the temporaries.
struct Plan {
  struct Use {
    unsigned launch, argument, source;
    uint64_t offset;
  };

  std::vector<RecordedLaunch> launches;
  std::vector<Use> uses;
  std::vector<nb::object> allocators;
  /// The given sources that some launch writes.
  std::vector<unsigned> written;
  /// Without `returnsTuple` it has one source, or none for `None`.
  std::vector<unsigned> returned;
  bool returnsTuple = false;
};

/// Spells values as a key, and finds the arrays among them.
class CallReader {
public:
  explicit CallReader(nb::handle expand) : expand(expand) {
    sources.reserve(8);
  }

  /// Whether a call that has this value can be replayed.
  bool read(nb::handle value, nb::handle known = {});

  Key key;
  std::vector<Source> sources;
  /// That of the last array.
  Array array;

private:
  nb::handle expand;
  std::vector<nb::object> expansions;
};

class Replays {
public:
  /// weft/ops/_replays.py has the three helpers.
  Replays(nb::object function, nb::object expand, nb::object isPlain,
          nb::object bindAllocator)
      : function(std::move(function)), expand(std::move(expand)),
        isPlain(std::move(isPlain)), bindAllocator(std::move(bindAllocator)) {}

  nb::object run(const nb::tuple &args, const nb::dict &kwargs);

private:
  bool mayBypassTorch(std::span<const Source> sources) const;
  std::shared_ptr<const Plan> makePlan(Recording recorded, CallReader &reader,
                                       nb::handle result) const;

  nb::object function, expand, isPlain, bindAllocator;
  llvm::StringMap<std::shared_ptr<const Plan>> plans;
  /// Devices are opened anew in a forked child, and once one is lost.
  unsigned reopenings = getForkCount() + getLossCount();
};

} // namespace

static thread_local Recording *recording = nullptr;

std::vector<RecordedLaunch> *getRecordedLaunches() {
  return recording ? &recording->launches : nullptr;
}

bool CallReader::read(nb::handle value, nb::handle known) {
  PyObject *object = value.ptr();
  if (value.is_none() || PyBool_Check(object) || PyFloat_CheckExact(object) ||
      PyUnicode_CheckExact(object)) {
    key.addValue(value);
    return true;
  }
  if (PyLong_CheckExact(object)) {
    int64_t integer = 0;
    bool fits = nb::try_cast(value, integer);
    key.add('i', integer);
    return fits;
  }
  if (PyTuple_CheckExact(object)) {
    key.add('t', PyTuple_Size(object));
    auto items = nb::borrow<nb::tuple>(value);
    // No operator takes a tuple of tuples.
    return std::all_of(items.begin(), items.end(), [&](nb::handle item) {
      return !PyTuple_Check(item.ptr()) && read(item, known);
    });
  }
  Place place;
  if (!readArray(value, array, place)) {
    nb::object parts = callPython(expand, value);
    return !parts.is_none() && read(expansions.emplace_back(parts), value);
  }
  key.add('a', array.type, array.rank, array.packing, array.readOnly,
          place.device, place.cudaOrdinal);
  for (unsigned dim = 0; dim < array.rank; ++dim)
    key.add('d', array.shape[dim], array.strides[dim]);
  // An operator may take another kernel to work in place.
  key.add('s', std::ranges::find_if(sources, [&](const Source &earlier) {
                 return earlier.address == array.address &&
                        earlier.buffer == array.buffer;
               }) - sources.begin());
  nb::handle tensor = findTensor(value);
  sources.push_back(
      {array.address, array.buffer, known ? known : value, tensor});
  // Operators read what a host array holds, and other libraries have streams.
  return place.device ? place.device->gpu != nullptr
                      : tensor && place.cudaOrdinal >= 0;
}

bool Replays::mayBypassTorch(std::span<const Source> sources) const {
  nb::list tensors;
  for (const Source &source : sources)
    if (source.tensor)
      tensors.append(source.tensor);
  return tensors.empty() || callPython(isPlain, tensors).is(Py_True);
}

/// The position of the only source that `matches`.
template <typename Predicate>
static std::optional<unsigned> findOnly(std::span<const Source> sources,
                                        Predicate matches) {
  if (std::ranges::count_if(sources, matches) != 1)
    return std::nullopt;
  return std::ranges::find_if(sources, matches) - sources.begin();
}

/// Null unless the recording shows where each array comes from. It doesn't if
/// two start at one address.
std::shared_ptr<const Plan> Replays::makePlan(Recording recorded,
                                              CallReader &reader,
                                              nb::handle result) const {
  auto plan = std::make_shared<Plan>();
  plan->returnsTuple = PyTuple_CheckExact(result.ptr());
  nb::tuple returned = plan->returnsTuple ? nb::borrow<nb::tuple>(result)
                       : result.is_none() ? nb::tuple()
                                          : nb::make_tuple(result);
  auto temporaries =
      std::ranges::partition(recorded.allocations, [&](nb::handle allocation) {
        return std::any_of(
            returned.begin(), returned.end(),
            [&](nb::handle item) { return item.is(allocation); });
      });

  const std::vector<Source> &sources = reader.sources;
  const unsigned given = sources.size();
  const unsigned pooled =
      given + recorded.allocations.size() - temporaries.size();
  // Of the temporaries in their allocation, and then its size.
  std::vector<uint64_t> offsets = {0};
  for (nb::handle allocation : recorded.allocations) {
    if (!reader.read(allocation))
      return nullptr;
    constexpr uint64_t kAlignment = 256;
    if (sources.size() <= pooled)
      plan->allocators.push_back(callPython(bindAllocator, allocation));
    else if (std::optional<ByteSpan> span = reader.array.getSpan())
      offsets.push_back(offsets.back() +
                        (span->size() / kAlignment + 1) * kAlignment);
    else
      return nullptr;
  }
  if (!temporaries.empty())
    plan->allocators.push_back(
        callPython(bindAllocator, temporaries.front(), offsets.back()));

  for (nb::handle item : returned) {
    auto found = findOnly(
        sources, [&](const Source &source) { return source.object.is(item); });
    if (!found)
      return nullptr;
    plan->returned.push_back(*found);
  }
  plan->launches = std::move(recorded.launches);
  for (unsigned number = 0; number < plan->launches.size(); ++number) {
    const RecordedLaunch &launch = plan->launches[number];
    for (unsigned index = 0; index < launch.arguments.size(); ++index) {
      const auto *array = std::get_if<Array>(&launch.arguments[index]);
      if (!array)
        continue;
      auto found = findOnly(sources, [&](const Source &source) {
        return source.address == array->address &&
               source.buffer == array->buffer;
      });
      if (!found)
        return nullptr;
      plan->uses.push_back({number, index, std::min(*found, pooled),
                            offsets[std::max(*found, pooled) - pooled]});
      if (*found < given &&
          launch.executable->getSignature().arguments[index].written)
        plan->written.push_back(*found);
    }
  }
  return plan;
}

static nb::object replay(const Plan &plan, CallReader &reader) {
  std::vector<nb::object> allocations;
  for (nb::handle allocator : plan.allocators)
    if (!reader.read(allocations.emplace_back(callPython(allocator))))
      throwError(makeError("an operator's new array is not on its device"));
  const std::vector<Source> &sources = reader.sources;
  auto use = plan.uses.begin();
  for (unsigned number = 0; number < plan.launches.size(); ++number) {
    const RecordedLaunch &launch = plan.launches[number];
    std::vector<CallArgument> arguments = launch.arguments;
    for (; use != plan.uses.end() && use->launch == number; ++use) {
      auto &array = std::get<Array>(arguments[use->argument]);
      array.address = sources[use->source].address + use->offset;
      array.buffer = sources[use->source].buffer;
    }
    CallPlaces places = launch.places;
    launch.executable->launch(arguments, places);
  }
  for (unsigned source : plan.written)
    if (sources[source].tensor)
      noteWrittenTensor(sources[source].tensor);

  if (!plan.returnsTuple)
    return plan.returned.empty()
               ? nb::none()
               : nb::borrow(sources[plan.returned.front()].object);
  nb::list items;
  for (unsigned source : plan.returned)
    items.append(sources[source].object);
  return nb::tuple(items);
}

nb::object Replays::run(const nb::tuple &args, const nb::dict &kwargs) {
  CallReader reader(expand);
  bool isReplayable = !recording;
  for (nb::handle value : args)
    isReplayable = isReplayable && reader.read(value);
  reader.key.add('k');
  for (auto [name, value] : kwargs)
    isReplayable = isReplayable && reader.read(name) && reader.read(value);
  if (!isReplayable || reader.sources.empty() ||
      !mayBypassTorch(reader.sources))
    return callPython(function, *args, **kwargs);

  constexpr size_t kMaxPlans = 4096;
  if (unsigned now = getForkCount() + getLossCount();
      std::exchange(reopenings, now) != now || plans.size() >= kMaxPlans)
    std::exchange(plans, {});
  // A number that changes with every call isn't worth recording.
  auto [found, isNew] = plans.try_emplace(reader.key.bytes);
  if (isNew)
    return callPython(function, *args, **kwargs);
  // Another thread may drop the plan while this one launches.
  if (std::shared_ptr<const Plan> plan = found->second;
      plan && std::ranges::all_of(plan->launches, [](const auto &launch) {
        return launch.snapshot.isCurrent();
      }))
    return replay(*plan, reader);

  std::string key(reader.key.bytes);
  Recording recorded;
  nb::object result;
  {
    auto stop = [](Recording *) { recording = nullptr; };
    std::unique_ptr<Recording, decltype(stop)> scope(recording = &recorded);
    result = callPython(function, *args, **kwargs);
  }
  if (auto plan = makePlan(std::move(recorded), reader, result))
    std::swap(plans[key], plan);
  return result;
}

void bindReplays(nb::module_ &module) {
  nb::class_<Replays>(module, "Replays")
      .def(nb::init<nb::object, nb::object, nb::object, nb::object>())
      .def("run", &Replays::run);
  module.def("note_allocation", [](nb::object array) {
    if (recording)
      recording->allocations.push_back(std::move(array));
  });
}

} // namespace weft::python
