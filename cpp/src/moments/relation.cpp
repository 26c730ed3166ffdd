#include "moments/relation.hpp"

#include <algorithm>

namespace gramfit::detail {

std::vector<Array> null_vectors(std::span<const Relation> relations, bool fit_intercept) {
  std::vector<Array> vectors;
  for (const Relation& each : relations) {
    if (fit_intercept || each.total == 0) vectors.push_back(each.factors);
  }
  return vectors;
}

void RelationCheck::test(const Panel& panel, const double* shift, Index rows) {
  Array sum(padded(rows));
  for (Index r = 0; r < std::ssize(relations_); ++r) {
    const auto& [factors, total] = relations_[r];
    const Extended offset =
        dot({factors.data(), nullptr}, {shift, nullptr}, std::ssize(factors)) - total;
    for (Index j = -1; j < std::ssize(factors); ++j) {
      const double factor = j < 0 ? offset.high : factors[j];
      if (factor != 0) kernels().add_scaled(sum.data(), factor, panel.slice(j + 1, 1).high, rows);
    }
    if (dot(sum, sum) == 0 && offset.low == 0) {
      rows_[r] += rows;
    } else {
      std::ranges::fill(sum, 0.0);
    }
  }
}

std::vector<Relation> RelationCheck::confirmed(Index rows) const {
  std::vector<Relation> held;
  for (Index r = 0; r < std::ssize(relations_); ++r) {
    if (rows_[r] == rows) held.push_back(relations_[r]);
  }
  return held;
}

}  // namespace gramfit::detail
