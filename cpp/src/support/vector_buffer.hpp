// Padded vectors of equal length, laid out for the kernels.
#pragma once

#include <algorithm>

#include "support/memory.hpp"
#include "support/range.hpp"

namespace gramfit::detail {

/// Starts as zeros.
class VectorBuffer {
 public:
  VectorBuffer(Index count, Index length)
      : stride_(vector_stride(length)), count_(count), cells_(count * stride_) {}

  double* operator[](Index vector) { return cells_.data() + vector * stride_; }
  const double* operator[](Index vector) const { return cells_.data() + vector * stride_; }
  [[nodiscard]] Vectors vectors() const { return {cells_.data(), stride_, count_}; }
  [[nodiscard]] MutableVectors out() { return {cells_.data(), stride_, count_}; }
  [[nodiscard]] Index stride() const { return stride_; }
  [[nodiscard]] Index count() const { return count_; }

  void clear() { std::ranges::fill(cells_, 0.0); }
  /// (*this)[i][k] = other[first + k][i], for k < length.
  void transpose(const VectorBuffer& other, Index first, Index length) {
    kernels().pack({other[first], Element::f64, count_, length, 1, other.stride_}, nullptr,
                   cells_.data(), stride_);
  }

 private:
  Index stride_;
  Index count_;
  Array cells_;
};

}  // namespace gramfit::detail
