#include "data/scattered.hpp"

#include <algorithm>
#include <array>

#include "data/dense.hpp"
#include "support/memory.hpp"
#include "support/thread_pool.hpp"

namespace gramfit::detail {
namespace {

/// Goes `kPadding` rows at a time, which fill a cache line of each vector. No hardware prefetcher
/// would guess the next cells, so it asks for one in every `kStep` columns.
template <class T, Index kStep, class RowAt, class ColumnAt, class VectorAt>
void gather_as(const DenseView& view, const double* shift, Index rows, Index cols, RowAt row_at,
               ColumnAt column_at, VectorAt vector_at) {
  const Index ahead = kPadding * (1 + 4 * kStep / cols);
  const auto row = [&](Index i) {
    return static_cast<const T*>(view.data) + row_at(std::min(i, rows - 1)) * view.row_stride;
  };
  for (Index first = 0; first < rows; first += kPadding) {
    std::array<const T*, kPadding> now{};
    std::array<const T*, kPadding> next{};
    for (Index i = 0; i < kPadding; ++i) {
      now[i] = row(first + i);
      next[i] = row(first + i + ahead);
    }
    for (Index a = 0; a < cols; ++a) {
      const Index j = column_at(a);
      if (a % kStep == 0 || a + 1 == cols) {
        for (const T* cells : next) __builtin_prefetch(cells + j);
      }
      const double offset = shift != nullptr ? shift[j] : 0;
      std::array<double, kPadding> line{};
      for (Index i = 0; i < kPadding; ++i) line[i] = now[i][j] - offset;
      std::ranges::copy(line, vector_at(a) + first);
    }
  }
  for (Index a = 0; a < cols; ++a) std::fill(vector_at(a) + rows, vector_at(a) + padded(rows), 0.0);
}

template <Index kStep, class... Places>
void gather(const Matrix& matrix, const double* shift, Index rows, Index cols, Places... places) {
  if (cols == 0) return;
  const DenseView& view = matrix.dense()->blocks().front();
  view.element == Element::f32 ? gather_as<float, kStep>(view, shift, rows, cols, places...)
                               : gather_as<double, kStep>(view, shift, rows, cols, places...);
}

/// Some rows of a matrix that `has_plain_rows`, read where they lie.
class ChosenRows final : public Matrix {
 public:
  ChosenRows(const Matrix& all, std::span<const Index> rows)
      : Matrix(std::ssize(rows), all.cols()), all_(all), chosen_(rows) {}

  [[nodiscard]] Index cells() const override { return rows() * cols(); }
  [[nodiscard]] std::vector<double> epsilon() const override { return all_.epsilon(); }

  void read_columns(Range rows, Range cols, const double* shift, double* out,
                    Index stride) const override {
    gather<kPadding>(
        all_, shift, rows.size(), cols.size(),
        [chosen = chosen_.subspan(rows.begin)](Index i) { return chosen[i]; },
        [=](Index a) { return cols.begin + a; }, [=](Index a) { return out + a * stride; });
  }

  void read_rows(Range rows, Range cols, double* out, Index stride) const override {
    for (Index i = 0; i < rows.size(); ++i)
      all_.read_rows(row(rows.begin + i), cols, out + i * stride, 0);
  }

  [[nodiscard]] std::shared_ptr<const Matrix> take(std::span<const Index> rows,
                                                   ThreadPool& pool) const override {
    std::vector<Index> own(rows.size());
    std::ranges::transform(rows, own.begin(), [&](Index i) { return chosen_[i]; });
    return all_.take(own, pool);
  }

  [[nodiscard]] bool prefers_rows() const override { return true; }
  [[nodiscard]] Index rows_per_task() const override { return all_.rows_per_task(); }
  [[nodiscard]] Index cols_per_task() const override { return cols(); }

  void multiply(Range rows, Range cols, const double* shift, const Vectors& coef,
                const MutableVectors& out) const override {
    copy(rows)->multiply({0, rows.size()}, cols, shift, coef, out);
  }

  void correlate(Range rows, Range cols, const Correlation& job) const override {
    copy(rows)->correlate({0, rows.size()}, cols, job);
  }

 private:
  [[nodiscard]] Range row(Index i) const { return {chosen_[i], chosen_[i] + 1}; }

  [[nodiscard]] std::shared_ptr<const Matrix> copy(Range rows) const {
    const Execution serial{.threads = 1};
    ThreadPool pool(serial);
    return all_.take(chosen_.subspan(rows.begin, rows.size()), pool);
  }

  const Matrix& all_;
  std::span<const Index> chosen_;
};

}  // namespace

bool has_plain_rows(const Matrix& matrix) {
  if (matrix.dense() == nullptr || matrix.dense()->blocks().size() != 1) return false;
  const DenseView& view = matrix.dense()->blocks().front();
  return (view.element == Element::f64 || view.element == Element::f32) && view.col_stride == 1 &&
         view.cols > 1 && view.gaps.marks == nullptr;
}

void read_chosen(const Matrix& matrix, Range rows, std::span<const Index> columns,
                 const double* shift, std::span<double* const> out) {
  if (has_plain_rows(matrix)) {
    return gather<1>(
        matrix, shift, rows.size(), std::ssize(columns), [=](Index i) { return rows.begin + i; },
        [=](Index a) { return columns[a]; }, [=](Index a) { return out[a]; });
  }
  for (Index a = 0; a < std::ssize(columns); ++a)
    matrix.read_columns(rows, {columns[a], columns[a] + 1}, shift, out[a], 0);
}

bool reads_rows_in_place(const Dataset& data) {
  return has_plain_rows(data.x()) && data.y().dense() != nullptr &&
         data.targets() <= 1 + data.features() / 16;
}

Dataset rows_of(const Dataset& data, std::span<const Index> rows, ThreadPool& pool) {
  if (!reads_rows_in_place(data)) return data.take(rows, pool);
  // The targets stand in for the predictors while the rest is copied.
  const Dataset rest(data, std::make_shared<DenseMatrix>(*data.y().dense()));
  return {rest.take(rows, pool), std::make_shared<ChosenRows>(data.x(), rows)};
}

}  // namespace gramfit::detail
