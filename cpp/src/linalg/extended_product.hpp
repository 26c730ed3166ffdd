// Products in double-double, which pass over zeros where there are many, as among indicators.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/kernels.hpp"
#include "support/memory.hpp"

namespace gramfit::detail {

/// The working memory of one thread.
class ExtendedProduct {
 public:
  /// Does the work of `Kernels::multiply`.
  void multiply(const Product& product);

 private:
  /// Adds the products with low parts, in double, if only a few vectors have any.
  static bool add_few_low_parts(const Product& product);
  void multiply_all(const Product& product);
  /// Lists the nonzeros of each vector of a. False once they prove too many.
  bool list_nonzeros(const Product& product);

  std::vector<std::int32_t> nonzeros_;
  std::vector<Index> starts_;
  /// A few vectors of b, transposed.
  Array high_;
  Array low_;
};

}  // namespace gramfit::detail
