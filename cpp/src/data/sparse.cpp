#include "data/sparse.hpp"

#include <algorithm>
#include <limits>
#include <numeric>
#include <type_traits>

#include "data/dense.hpp"
#include "support/errors.hpp"
#include "support/extended.hpp"

namespace gramfit::detail {
namespace {

using Position = Compressed::Position;

[[noreturn]] void malformed(const std::string& fault) {
  refuse(Subject{"X"}, "is a malformed sparse matrix: ", fault, Remedy{"Build it again"});
}

/// Calls `body` with a pointer to an index array of either width.
template <class Body>
void with_indices(const DenseView& view, const Body& body) {
  if (view.cols != 1 || (view.rows > 1 && view.row_stride != 1) ||
      (view.rows > 0 && view.data == nullptr)) {
    malformed("an index array is not one contiguous column");
  }
  if (view.element == Element::i32) return body(static_cast<const std::int32_t*>(view.data));
  if (view.element == Element::i64) return body(static_cast<const std::int64_t*>(view.data));
  malformed("its indices are not 32- or 64-bit integers");
}

/// Checks the first `count` indices, and gives them as positions, copied if they must be.
const Position* positions(const DenseView& view, Index count, Index limit,
                          Compressed::Positions& copy) {
  if (view.rows < count) malformed(text("it has ", count, " entries but ", view.rows, " indices"));
  with_indices(view, [&](const auto* indices) {
    // In the indices' own width, a sign bit marks those outside. That vectorises, unlike a search.
    using Signed = std::remove_cvref_t<decltype(*indices)>;
    using Unsigned = std::make_unsigned_t<Signed>;
    const auto last =
        static_cast<Unsigned>(std::min<Index>(limit - 1, std::numeric_limits<Signed>::max()));
    Unsigned signs = 0;
    for (Index at = 0; at < count; ++at) {
      const auto index = static_cast<Unsigned>(indices[at]);
      signs |= index | (last - index);
    }
    if (static_cast<Signed>(signs) < 0) {
      const auto outside = [limit](Index index) { return index < 0 || index >= limit; };
      const auto* bad = std::find_if(indices, indices + count, outside);
      malformed(text("entry ", bad - indices, " has index ", *bad, ", outside 0 to ", limit - 1));
    }
    if (view.element == Element::i64) copy.assign(indices, indices + count);
  });
  return view.element == Element::i64 ? copy.data() : static_cast<const Position*>(view.data);
}

const double* doubles(const DenseView& view, Index count, Array& copy) {
  if (view.cols != 1 || view.rows < count) {
    malformed(text("it has ", count, " entries but ", view.rows * view.cols, " values"));
  }
  const DenseMatrix values(view);
  if (view.element == Element::f64 && view.row_stride == 1) {
    return static_cast<const double*>(view.data);
  }
  copy.resize(padded(count));
  values.read_columns({0, count}, {0, 1}, nullptr, copy.data(), 0);
  return copy.data();
}

/// Entries are stored as doubles without a shift, so such an integer would be rounded.
[[noreturn]] void refuse_rounding(Index row, Index column) {
  refuse_value(BadValue::Argument::x, row, column,
               "an integer too long for a sparse matrix to hold exactly",
               "Pass X as dense, or subtract a round number from that column");
}

/// The position of the first of `count` values that no double equals, or -1.
Index first_rounded(const DenseView& values, Index count) {
  Index first = -1;
  DenseMatrix(values).each_remainder({0, count}, {0, 1}, [&](Index at, Index /*j*/, double error) {
    if (error != 0 && first < 0) first = at;
  });
  return first;
}

/// A counting sort. `each(emit)` is run twice, and calls `emit(outer, inner, value)` on every
/// entry.
template <class Each>
Compressed compress(Index outer_size, Index length, const Each& each) {
  Compressed result;
  result.length = length;
  result.starts.assign(outer_size + 1, 0);
  each([&](Index outer, Index /*index*/, double /*value*/) { ++result.starts[outer + 1]; });
  std::partial_sum(result.starts.begin(), result.starts.end(), result.starts.begin());
  result.own_indices.resize(result.starts.back());
  result.own_values.resize(result.starts.back());
  result.indices = result.own_indices.data();
  result.values = result.own_values.data();
  std::vector<Index> next = result.starts;
  each([&](Index outer, Index index, double value) {
    const Index at = next[outer]++;
    result.own_indices[at] = static_cast<Position>(index);
    result.own_values[at] = value;
  });
  return result;
}

/// Whether the inner indices increase strictly within each row (CSR) or column (CSC).
bool in_order(const Compressed& matrix) {
  const auto descends = [&](Index at) {
    return matrix.indices[at - 1] >= matrix.indices[at] ? 1 : 0;
  };
  Index count = 0;
  constexpr Index kBlock = Index{1} << 30;
  for (Index first = 1, size = matrix.starts.back(); first < size; first += kBlock) {
    Position some = 0;  // as narrow as the indices, to vectorise well
    for (Index at = first, end = std::min(first + kBlock, size); at < end; ++at)
      some += descends(at);
    count += some;
  }
  for (Index outer = 1; outer < matrix.outer_size(); ++outer) {
    const Range entries = matrix.entries(outer);
    if (entries.begin > 0 && entries.size() > 0) count -= descends(entries.begin);
  }
  return count == 0;
}

void add_up_duplicates(Compressed& matrix, Element element, bool by_rows) {
  Index kept = 0;
  for (Index outer = 0, at = 0; outer < matrix.outer_size(); ++outer) {
    for (; at < matrix.starts[outer + 1]; ++at) {
      if (kept > matrix.starts[outer] && matrix.indices[kept - 1] == matrix.indices[at]) {
        const Extended sum = Extended::sum(matrix.values[kept - 1], matrix.values[at]);
        if (is_long_integer(element) && sum.low != 0) {
          by_rows ? refuse_rounding(outer, matrix.indices[at])
                  : refuse_rounding(matrix.indices[at], outer);
        }
        matrix.own_values[kept - 1] =
            element == Element::boolean ? std::min(sum.high, 1.0) : sum.high;
      } else {
        matrix.own_indices[kept] = matrix.indices[at];
        matrix.own_values[kept++] = matrix.values[at];
      }
    }
    matrix.starts[outer + 1] = kept;
  }
}

Compressed from_coordinates(const SparseView& view) {
  const Index count = view.values.rows;
  if (view.outer.rows != count || view.inner.rows != count) {
    malformed("its row, column and value arrays differ in length");
  }
  Compressed::Positions row_copy;
  Compressed::Positions col_copy;
  Array value_copy;
  const Position* rows = positions(view.outer, count, view.rows, row_copy);
  const Position* cols = positions(view.inner, count, view.cols, col_copy);
  const double* values = doubles(view.values, count, value_copy);
  if (const Index at = first_rounded(view.values, count); at >= 0)
    refuse_rounding(rows[at], cols[at]);
  return compress(view.cols, view.rows, [&](const auto& emit) {
    for (Index at = 0; at < count; ++at) emit(cols[at], rows[at], values[at]);
  });
}

Compressed from_compressed(const SparseView& view, Index outer_size, Index length) {
  Compressed result;
  result.length = length;
  if (view.outer.rows != outer_size + 1) {
    malformed(text("its index pointer has ", view.outer.rows, " values, not ", outer_size + 1));
  }
  with_indices(view.outer, [&](const auto* at) { result.starts.assign(at, at + outer_size + 1); });
  if (result.starts.front() != 0 || !std::is_sorted(result.starts.begin(), result.starts.end())) {
    malformed("its index pointer does not rise from 0");
  }
  result.indices = positions(view.inner, result.starts.back(), length, result.own_indices);
  result.values = doubles(view.values, result.starts.back(), result.own_values);
  if (const Index at = first_rounded(view.values, result.starts.back()); at >= 0) {
    const Index outer = std::ranges::upper_bound(result.starts, at) - result.starts.begin() - 1;
    view.format == SparseView::Format::csr ? refuse_rounding(outer, result.indices[at])
                                           : refuse_rounding(result.indices[at], outer);
  }
  return result;
}

}  // namespace

Compressed Compressed::transposed(Range wanted) const {
  std::vector<Range> within(outer_size());
  for (Index outer = 0; outer < outer_size(); ++outer) within[outer] = entries(outer, wanted);
  return compress(wanted.size(), outer_size(), [&](const auto& emit) {
    for (Index outer = 0; outer < outer_size(); ++outer) {
      for (Index at = within[outer].begin; at < within[outer].end; ++at) {
        emit(indices[at] - wanted.begin, outer, values[at]);
      }
    }
  });
}

SparseMatrix::SparseMatrix(const SparseView& view)
    : Matrix(view.rows, view.cols), given_by_rows_(view.format == SparseView::Format::csr) {
  constexpr Index kMost = std::numeric_limits<Position>::max();
  if (std::min(rows(), cols()) < 0) malformed("its shape is negative");
  if (std::max(rows(), cols()) > kMost) {
    throw TooLarge(diagnosis("a sparse X may have at most ", kMost,
                             " rows and as many columns, but is ", rows(), " x ", cols(),
                             Remedy{"Fit it in chunks, or drop its empty columns"}));
  }
  epsilon_.assign(cols(), epsilon_of(view.values.element));
  if (view.format == SparseView::Format::coo) {
    given_ = from_coordinates(view);
  } else {
    given_ = given_by_rows_ ? from_compressed(view, rows(), cols())
                            : from_compressed(view, cols(), rows());
  }
  if (!in_order(given_)) {
    given_ = given_.transposed({0, given_.length});
    given_by_rows_ = !given_by_rows_;
    add_up_duplicates(given_, view.values.element, given_by_rows_);
  }
  cells_ = given_.starts.back();
}

SparseMatrix::SparseMatrix(Compressed entries, bool by_rows, std::vector<double> epsilon)
    : Matrix(by_rows ? entries.outer_size() : entries.length, std::ssize(epsilon)),
      epsilon_(std::move(epsilon)),
      cells_(entries.starts.back()),
      given_by_rows_(by_rows),
      given_(std::move(entries)) {}

std::shared_ptr<const Matrix> SparseMatrix::take(std::span<const Index> rows,
                                                 ThreadPool& /*pool*/) const {
  const Compressed& all = by_rows();
  const auto each = [&](const auto& emit) {
    for (Index i = 0; i < std::ssize(rows); ++i) {
      for (Index at = all.starts[rows[i]]; at < all.starts[rows[i] + 1]; ++at) {
        emit(i, all.indices[at], all.values[at]);
      }
    }
  };
  return std::make_shared<SparseMatrix>(compress(std::ssize(rows), cols(), each), true, epsilon_);
}

const Compressed& SparseMatrix::ordered(bool rows) const {
  if (rows == given_by_rows_) return given_;
  std::call_once(transposing_, [&] { other_ = given_.transposed({0, given_.length}); });
  return other_;
}

Compressed SparseMatrix::some_rows(Range rows) const {
  if (!given_by_rows_) return given_.transposed(rows);
  Compressed some;
  some.length = cols();
  some.starts.assign(given_.starts.begin() + rows.begin, given_.starts.begin() + rows.end + 1);
  some.indices = given_.indices;
  some.values = given_.values;
  return some;
}

}  // namespace gramfit::detail
