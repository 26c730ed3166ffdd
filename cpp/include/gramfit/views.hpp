// Non-owning views of the caller's data. Nothing here copies or writes to what it points at.
#pragma once

#include <cstdint>
#include <iterator>
#include <optional>
#include <span>
#include <type_traits>
#include <vector>

namespace gramfit {

using Index = std::int64_t;

/// How a cell is stored. Every kind is widened to double as it is read, and 64-bit integers are
/// centred first, so they lose nothing. A `boolean` is numpy's: a byte that is 1 unless it is zero.
enum class Element : std::uint8_t { f64, f32, i64, i32, u8, indicator, u64, boolean };

template <class T>
constexpr Element element_of() {
  if constexpr (std::is_same_v<T, double>) {
    return Element::f64;
  } else if constexpr (std::is_same_v<T, float>) {
    return Element::f32;
  } else if constexpr (std::is_same_v<T, std::uint8_t> || std::is_same_v<T, bool>) {
    return Element::u8;
  } else if constexpr (std::is_unsigned_v<T> && sizeof(T) == 8) {
    return Element::u64;
  } else {
    static_assert(std::is_integral_v<T> && std::is_signed_v<T> && sizeof(T) >= 4,
                  "cells must be double, float, bool, uint8_t, int32_t, int64_t or uint64_t");
    return sizeof(T) == 8 ? Element::i64 : Element::i32;
  }
}

/// Consecutive cells of a column: those from the end of the previous piece up to row `end`.
struct Piece {
  const void* data;
  Index end;
};

/// Marks missing integers, which have no NaN of their own. Cell (i, j) reads as NaN unless
/// `marks[i * row_stride + j * col_stride]` is zero.
struct Gaps {
  const std::uint8_t* marks = nullptr;
  Index row_stride = 1;
  Index col_stride = 0;
};

/// A dense matrix: cell (i, j) is `data[i * row_stride + j * col_stride]`.
struct DenseView {
  const void* data = nullptr;
  Element element = Element::f64;
  Index rows = 0;
  Index cols = 0;
  Index row_stride = 0;
  Index col_stride = 0;
  /// For indicators: the category code that column 0 stands for.
  std::int32_t first_level = 0;
  /// If not empty, the view is one column, and its cells are here.
  std::span<const Piece> pieces = {};
  /// For integers only.
  Gaps gaps = {};
  /// For indicators: null, or for each row the value that takes the place of its 1.
  const double* values = nullptr;
};

template <class T>
DenseView strided(const T* data, Index rows, Index cols, Index row_stride, Index col_stride) {
  return {data, element_of<T>(), rows, cols, row_stride, col_stride};
}

/// C arrays and numpy's default.
template <class T>
DenseView row_major(const T* data, Index rows, Index cols) {
  return strided(data, rows, cols, cols, 1);
}

/// Eigen's default, Armadillo and Fortran.
template <class T>
DenseView col_major(const T* data, Index rows, Index cols) {
  return strided(data, rows, cols, 1, rows);
}

template <class T>
DenseView column(const T* data, Index rows) {
  return col_major(data, rows, 1);
}

/// One column from any contiguous container, such as `std::vector`, or from any Eigen vector.
template <class Container>
DenseView column(const Container& values) {
  DenseView view = column(std::data(values), static_cast<Index>(std::size(values)));
  if constexpr (requires { values.innerStride(); }) view.row_stride = values.innerStride();
  return view;
}

/// Types whose cells outlive them: spans, and Eigen's maps and blocks.
template <class T>
concept Borrowed = std::ranges::enable_borrowed_range<T> ||
                   requires { requires !std::is_base_of_v<typename T::PlainObject, T>; };

/// The view would outlive a temporary container. Keep the container in a variable.
template <class Container>
  requires(!Borrowed<Container>)
DenseView column(const Container&& temporary) = delete;

/// One numeric column of X that lies in several buffers, as Arrow's may. No piece may be empty.
inline DenseView in_pieces(std::span<const Piece> pieces, Element element) {
  if (pieces.empty()) return {nullptr, element, 0, 1, 1, 0};
  return {pieces.front().data, element, pieces.back().end, 1, 1, 0, 0, pieces};
}

template <class Container>
  requires(!Borrowed<Container>)
DenseView in_pieces(const Container&& temporary, Element element) = delete;

/// One 0/1 column for each of the category codes `first_level` to `first_level + levels - 1`.
/// Codes from 0 up to `first_level` are reference levels, with no column. Any other code throws
/// `InvalidInput`, so the codes must be in place when the view is made.
DenseView indicators(const std::int32_t* codes, Index rows, Index levels,
                     std::int32_t first_level = 0);

/// The products of some indicators with a column of `values`: a slope for each level.
inline DenseView interaction(DenseView indicators, const double* values) {
  indicators.values = values;
  return indicators;
}

/// A sparse matrix. Entries may come in any order, and duplicates add up, except that a
/// `boolean` never exceeds 1. An integer that no double equals throws `BadValue`.
struct SparseView {
  enum class Format : std::uint8_t { csr, csc, coo };

  Format format = Format::csr;
  Index rows = 0;
  Index cols = 0;
  /// CSR and CSC: where each row or column starts, then where the last ends. COO: each row index.
  DenseView outer;
  /// Each entry's column (CSR, COO) or row (CSC).
  DenseView inner;
  DenseView values;
};

/// The predictors: dense blocks side by side, such as a table's columns, or one sparse matrix.
class MatrixView {
 public:
  MatrixView() = default;
  MatrixView(const DenseView& dense);
  MatrixView(const SparseView& sparse);
  /// Throws `InvalidInput` unless all blocks have the same number of rows.
  explicit MatrixView(std::vector<DenseView> blocks);

  [[nodiscard]] Index rows() const { return rows_; }
  [[nodiscard]] Index cols() const { return cols_; }
  [[nodiscard]] const std::vector<DenseView>& blocks() const { return blocks_; }
  /// The column at which each block starts.
  [[nodiscard]] const std::vector<Index>& offsets() const { return offsets_; }
  [[nodiscard]] const std::optional<SparseView>& sparse() const { return sparse_; }

 private:
  Index rows_ = 0;
  Index cols_ = 0;
  std::vector<DenseView> blocks_;
  std::vector<Index> offsets_;
  std::optional<SparseView> sparse_;
};

/// What a model is fitted to.
struct Data {
  MatrixView x;
  /// One column for each target.
  DenseView y;
  /// One non-negative weight for each row. Rows of weight zero do not count as observations.
  std::optional<DenseView> weights = std::nullopt;
  /// Ignore the cells of rows of weight zero, so that they may hold NaN.
  bool skip_zero_weight = false;
};

}  // namespace gramfit
