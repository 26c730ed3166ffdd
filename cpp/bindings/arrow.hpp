// A numeric column that an Arrow producer holds in several buffers, read where they lie.
#pragma once

#include <memory>
#include <vector>

#include "convert.hpp"

namespace gramfit::bindings {

struct ArrowArray;

class ArrowColumn {
 public:
  /// Takes the result of `__arrow_c_stream__()`: numbers of a type that the core reads, and no
  /// nulls.
  explicit ArrowColumn(const py::capsule& stream);

  [[nodiscard]] DenseView view() const { return in_pieces(pieces_, element_); }

 private:
  Element element_;
  std::vector<Piece> pieces_;
  std::vector<std::shared_ptr<ArrowArray>> owners_;
};

}  // namespace gramfit::bindings
