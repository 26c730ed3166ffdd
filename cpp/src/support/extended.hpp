// Double-double numbers, vectors and symmetric matrices: about 32 significant digits.
#pragma once

#include <cmath>
#include <span>
#include <vector>

#include "kernels/kernels.hpp"
#include "support/memory.hpp"

namespace gramfit::detail {

/// `high` is the value rounded to double.
struct Extended {
  double high = 0;
  double low = 0;

  Extended() = default;
  Extended(double high, double low = 0) : high(high), low(low) {}
  Extended(Pair<double> pair) : high(pair.high), low(pair.low) {}

  static Extended sum(double a, double b) {
    const double total = a + b;
    const double part = total - a;
    return {total, (a - (total - part)) + (b - part)};
  }

  static Extended product(double a, double b) { return {a * b, std::fma(a, b, -(a * b))}; }

  Extended operator-() const { return {-high, -low}; }

  friend Extended operator+(Extended a, Extended b) {
    const Extended total = sum(a.high, b.high);
    return sum(total.high, total.low + (a.low + b.low));
  }

  friend Extended operator-(Extended a, Extended b) { return a + -b; }

  friend Extended operator*(Extended a, Extended b) {
    const Extended total = product(a.high, b.high);
    return sum(total.high, total.low + (a.high * b.low + a.low * b.high));
  }

  friend Extended operator/(Extended a, Extended b) {
    const double first = a.high / b.high;
    const Extended rest = a - b * first;
    const double second = rest.high / b.high;
    return sum(first, second) + (rest - b * second).high / b.high;
  }

  Extended& operator+=(Extended other) { return *this = *this + other; }
  Extended& operator-=(Extended other) { return *this = *this - other; }

  friend Extended sqrt(Extended a) {
    const double root = std::sqrt(a.high);
    return root > 0 ? sum(root, (a - product(root, root)).high / (2 * root)) : Extended(root);
  }
};

/// Adds to a double-double value whose parts are stored separately.
inline void add_to(double& high, double& low, Extended amount) {
  const Extended total = Extended(high, low) + amount;
  high = total.high;
  low = total.low;
}

/// Pointers to the high and low parts of a double-double array.
using ExtendedCells = Pair<const double*>;

struct ExtendedVector {
  Array high;
  Array low;

  ExtendedVector() = default;
  explicit ExtendedVector(Index size) : high(size), low(size) {}
  explicit ExtendedVector(std::span<const double> values)
      : high(values.begin(), values.end()), low(values.size()) {}

  [[nodiscard]] Index size() const { return std::ssize(high); }
  Extended operator[](Index i) const { return {high[i], low[i]}; }
  void set(Index i, Extended value) {
    high[i] = value.high;
    low[i] = value.low;
  }

  [[nodiscard]] ExtendedCells from(Index first) const {
    return {high.data() + first, low.data() + first};
  }
  [[nodiscard]] std::vector<double> rounded() const { return {high.begin(), high.end()}; }

  /// Adds `factor * values` to `count` entries, starting at `first`.
  void add(Index first, Index count, Extended factor, ExtendedCells values) {
    kernels().add_scaled_extended({high.data() + first, low.data() + first},
                                  {factor.high, factor.low}, values, count);
  }
  void add(Extended factor, const ExtendedVector& other) { add(0, size(), factor, other.from(0)); }
};

inline Extended dot(ExtendedCells a, ExtendedCells b, Index length) {
  return kernels().dot_extended(a, b, length);
}

/// Over the length of `a`.
inline Extended dot(const ExtendedVector& a, const ExtendedVector& b) {
  return dot(a.from(0), b.from(0), a.size());
}

inline double dot(const Array& a, const Array& b) {
  return kernels().dot(a.data(), b.data(), std::ssize(a));
}

/// out += factor * a
inline void add_scaled(Array& out, double factor, const Array& a) {
  kernels().add_scaled(out.data(), factor, a.data(), std::ssize(out));
}

/// Stores the lower triangle, row by row.
struct Symmetric {
  Index size = 0;
  ExtendedVector cells;

  Symmetric() = default;
  explicit Symmetric(Index size) : size(size), cells(start(size)) {}

  static constexpr Index start(Index row) { return row * (row + 1) / 2; }

  [[nodiscard]] ExtendedCells row(Index i) const { return cells.from(start(i)); }
  Extended operator()(Index i, Index j) const { return cells[i < j ? start(j) + i : start(i) + j]; }
  /// For j <= i.
  void set(Index i, Index j, Extended value) { cells.set(start(i) + j, value); }

  /// Adds `factor * left * right'` to the lower triangle.
  void add_outer(Extended factor, const ExtendedVector& left, const ExtendedVector& right) {
    for (Index i = 0; i < size; ++i) cells.add(start(i), i + 1, factor * left[i], right.from(0));
  }

  ExtendedVector operator*(const ExtendedVector& vector) const {
    ExtendedVector result(size);
    for (Index i = 0; i < size; ++i) {
      result.set(i, dot(row(i), vector.from(0), i + 1));
      if (vector.high[i] != 0) result.add(0, i, vector[i], row(i));
    }
    return result;
  }
};

}  // namespace gramfit::detail
