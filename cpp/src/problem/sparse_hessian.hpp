// X'X for sparse data, centred and weighted, as an operator that is applied many times.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "data/sliced.hpp"
#include "moments/profile.hpp"
#include "problem/problem.hpp"

namespace gramfit::detail {

class SparseHessian {
 public:
  /// Null if the data is dense, too large to copy, or must be centred or masked cell by cell.
  static std::unique_ptr<SparseHessian> of(const Dataset& data, const Profile& profile,
                                           ThreadPool& pool);
  /// X is the stored entries less `shift`, and every cell less `centre`.
  SparseHessian(const Dataset& data, const Profile& profile, const Array& shift, Array centre,
                ThreadPool& pool);

  /// As `Problem::multiply`, for one direction or two.
  void multiply(std::span<Direction* const> directions) const;
  [[nodiscard]] double residual_squares(Index target, const Array& coef) const;

 private:
  template <class T>
  void multiply(const T* coef, T offset, std::span<Direction* const> directions) const;

  SlicedMatrix x_;
  const Profile& profile_;
  bool weighted_;
  Array centre_;
  ThreadPool& pool_;
};

}  // namespace gramfit::detail
