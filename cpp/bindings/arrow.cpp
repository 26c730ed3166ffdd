#include "arrow.hpp"

#include <string_view>

namespace gramfit::bindings {

// The layouts that the Arrow C data and stream interfaces fix.
struct ArrowSchema {
  const char* format;
  const char* name;
  const char* metadata;
  std::int64_t flags;
  std::int64_t n_children;
  ArrowSchema** children;
  ArrowSchema* dictionary;
  void (*release)(ArrowSchema*);
  void* private_data;
};

struct ArrowArray {
  std::int64_t length;
  std::int64_t null_count;
  std::int64_t offset;
  std::int64_t n_buffers;
  std::int64_t n_children;
  const void** buffers;
  ArrowArray** children;
  ArrowArray* dictionary;
  void (*release)(ArrowArray*);
  void* private_data;
};

struct ArrowArrayStream {
  int (*get_schema)(ArrowArrayStream*, ArrowSchema*);
  int (*get_next)(ArrowArrayStream*, ArrowArray*);
  const char* (*get_last_error)(ArrowArrayStream*);
  void (*release)(ArrowArrayStream*);
  void* private_data;
};

namespace {

void require(bool holds) {
  if (!holds) throw py::type_error("the core cannot read this Arrow column in place");
}

/// An empty struct for the producer to fill, which is released with its last owner.
template <class T>
std::shared_ptr<T> receiver() {
  return {new T{}, [](T* held) {
            if (held->release != nullptr) held->release(held);
            delete held;
          }};
}

Element element_of(ArrowArrayStream& stream) {
  const auto schema = receiver<ArrowSchema>();
  require(stream.get_schema(&stream, schema.get()) == 0 && schema->dictionary == nullptr);
  const std::string_view format = schema->format;
  if (format == "g") return Element::f64;
  if (format == "f") return Element::f32;
  if (format == "L") return Element::u64;
  require(format == "l" || format == "i");
  return format == "l" ? Element::i64 : Element::i32;
}

ArrowArrayStream& stream_in(const py::capsule& capsule) {
  require(capsule.name() != nullptr && std::string_view(capsule.name()) == "arrow_array_stream");
  auto* stream = capsule.get_pointer<ArrowArrayStream>();
  require(stream->release != nullptr);
  return *stream;
}

}  // namespace

ArrowColumn::ArrowColumn(const py::capsule& stream) : element_(element_of(stream_in(stream))) {
  ArrowArrayStream& source = stream_in(stream);
  const Index size = element_ == Element::f32 || element_ == Element::i32 ? 4 : 8;
  for (Index rows = 0;;) {
    const auto array = receiver<ArrowArray>();
    require(source.get_next(&source, array.get()) == 0);
    if (array->release == nullptr) break;
    if (array->length == 0) continue;
    const char* values = static_cast<const char*>(array->buffers[1]) + array->offset * size;
    require(array->null_count <= 0 && reinterpret_cast<std::uintptr_t>(values) % size == 0);
    rows += array->length;
    pieces_.push_back({values, rows});
    owners_.push_back(array);
  }
}

}  // namespace gramfit::bindings
