#include "data/sliced.hpp"

#include <algorithm>
#include <atomic>
#include <numeric>

namespace gramfit::detail {
namespace {

/// Longer lines are cut, which bounds the padding of a panel.
constexpr Index kLongestLine = 128;
/// A panel of CSR stays in the cache between two products, and so does a vector over one of CSC.
constexpr Index kPanelCells = 16'384;
constexpr Index kPanelRows = 16'384;
/// Panels cut each column of CSC, but not to fewer entries than this on average.
constexpr Index kShortestCut = 24;

/// Memory is prefetched this far ahead. The hardware's own guesses halve the speed.
constexpr Index kStepsAhead = 64;
constexpr Index kSlicesAhead = 2;

template <class Step>
void prefetch_step(const Step* step, Index ahead) {
  prefetch_bytes(step, ahead * Index{sizeof(Step)});
  prefetch_bytes(step, ahead * Index{sizeof(Step)} + Index{sizeof(Step)} / 2);
}

struct Line {
  Index first;
  Compressed::Position outer;
  Compressed::Position length;
};

/// The lines that run from each of `begins` to each of `ends`, the longest first. `unsorted` is
/// scratch.
void sort_lines(const Index* begins, const Index* ends, Index count, std::vector<Line>& unsorted,
                std::vector<Line>& sorted) {
  std::array<Index, kLongestLine + 1> places{};
  unsorted.clear();
  unsorted.reserve(count);
  for (Index outer = 0; outer < count; ++outer) {
    const Range all{begins[outer], ends[outer]};
    for (Index first = all.begin; first < all.end; first += kLongestLine) {
      const Index length = std::min(all.end - first, kLongestLine);
      Line& line = unsorted.emplace_back();
      line.first = first;
      line.outer = static_cast<Compressed::Position>(outer);
      line.length = static_cast<Compressed::Position>(length);
      ++places[length];
    }
  }
  std::exclusive_scan(places.rbegin(), places.rend(), places.rbegin(), Index{0});
  sorted.resize(unsorted.size());
  for (const Line& line : unsorted) sorted[places[line.length]++] = line;
}

}  // namespace

SlicedMatrix::SlicedMatrix(const SparseMatrix& matrix, const double* shift, Index parts,
                           ThreadPool& pool)
    : by_rows_(matrix.prefers_rows()), parts_(parts) {
  const Compressed& entries = by_rows_ ? matrix.by_rows() : matrix.by_columns();
  const Index n = matrix.rows();
  const Index cells = matrix.cells();
  const Index wanted = by_rows_ ? cells / kPanelCells
                                : std::min(n / kPanelRows, cells / (kShortestCut * matrix.cols()));
  const Index count = parts_ * std::max<Index>(wanted / parts_, 1);
  const auto first_row = [&](Index panel) -> Index {
    if (!by_rows_ || panel == count) return n * panel / count;
    return std::ranges::lower_bound(entries.starts, cells / count * panel) - entries.starts.begin();
  };
  for (Index k = 0; k < count; ++k) panels_.push_back({{first_row(k), first_row(k + 1)}});
  narrow_ = (by_rows_ ? matrix.cols() : ceil_div(n, count)) <= 1 << 16;
  if (narrow_) {
    copy<std::uint16_t>(entries, shift, pool);
  } else {
    copy<std::uint32_t>(entries, shift, pool);
  }
}

std::vector<Index> SlicedMatrix::cut_columns(const Compressed& columns, ThreadPool& pool) const {
  const Index p = columns.outer_size();
  std::vector<Index> cuts((panels_.size() + 1) * p);
  pool.split(p, ceil_div(p, parts_), [&](Range some) {
    for (Index j = some.begin; j < some.end; ++j) {
      auto [at, end] = columns.entries(j);
      for (Index k = 0; k < std::ssize(panels_); ++k) {
        // A scan, since each probe of a binary search would wait for memory.
        const Index row = panels_[k].rows.begin;
        for (; at + kLines <= end && columns.indices[at + kLines - 1] < row; at += kLines)
          prefetch_bytes(columns.indices + at, 2048);
        while (at < end && columns.indices[at] < row) ++at;
        cuts[k * p + j] = at;
      }
      cuts[panels_.size() * p + j] = end;
    }
  });
  return cuts;
}

template <class Position>
void SlicedMatrix::copy(const Compressed& entries, const double* shift, ThreadPool& pool) {
  using Own = Step<Position>;
  const Index count = std::ssize(panels_);
  const Index most = entries.starts.back() / kLines + count * (kLongestLine + 1);
  const std::size_t bytes = most * sizeof(Own);
  storage_ = {allocate_aligned(bytes), [bytes](void* memory) { release_aligned(memory, bytes); }};
  const Index columns = entries.outer_size();
  const std::vector<Index> cuts = by_rows_ ? std::vector<Index>() : cut_columns(entries, pool);
  std::atomic<Index> used = 0;
  std::vector<std::array<std::vector<Line>, 2>> scratch(pool.workers(count));
  pool.run(count, [&](Index k, int worker) {
    Panel& panel = panels_[k];
    const Index first_inner = by_rows_ ? 0 : panel.rows.begin;
    const Index* begins = by_rows_ ? &entries.starts[panel.rows.begin] : &cuts[k * columns];
    auto [unsorted, lines] = std::move(scratch[worker]);
    sort_lines(begins, begins + (by_rows_ ? 1 : columns), by_rows_ ? panel.rows.size() : columns,
               unsorted, lines);
    panel.slices.resize(ceil_div(std::ssize(lines), kLines));
    lines.resize((panel.slices.size() + kSlicesAhead + 1) * kLines);
    Index size = 0;
    for (Index l = 0; l < std::ssize(lines); l += kLines) size += lines[l].length;
    panel.first_step = used.fetch_add(size);

    Own* step = static_cast<Own*>(storage_.get()) + panel.first_step;
    const auto* indices = entries.indices;
    const double* values = entries.values;
    for (const Line* line = lines.data(); Slice& slice : panel.slices) {
      const Index steps = slice.steps = line->length;
      std::array<Index, kLines> first{};
      for (int l = 0; l < kLines; ++l) {
        slice.outer[l] = line[l].outer;
        first[l] = line[l].first;
        const Index later = line[kSlicesAhead * kLines + l].first;
        for (Index s = 0; s < steps + 7; s += 8) {
          entries.prefetch(later + s);
        }
      }
      const auto put = [&](Index s, int l) {
        step[s].values[l] = values[first[l] + s];
        step[s].inner[l] = static_cast<Position>(indices[first[l] + s] - first_inner);
      };
      const Index shortest = line[kLines - 1].length;
      for (Index s = 0; s < shortest; ++s) {
        prefetch_step(step + s, kStepsAhead);
        for (int l = 0; l < kLines; ++l) put(s, l);
      }
      for (Index s = shortest; s < steps; ++s) {
        step[s] = {};
        for (int l = 0; s < line[l].length; ++l) put(s, l);
      }
      for (int l = 0; shift != nullptr && l < kLines; ++l) {
        for (Index s = 0; s < line[l].length; ++s)
          step[s].values[l] -= shift[by_rows_ ? indices[first[l] + s] : line[l].outer];
      }
      step += steps;
      line += kLines;
    }
    scratch[worker] = {std::move(unsorted), std::move(lines)};
  });
}

template <class Body>
void SlicedMatrix::with_steps(const Panel& panel, const Body& body) const {
  if (narrow_) return body(static_cast<Step<std::uint16_t>*>(storage_.get()) + panel.first_step);
  body(static_cast<Step<std::uint32_t>*>(storage_.get()) + panel.first_step);
}

template <class T>
void SlicedMatrix::gather(const Panel& panel, Index ahead, const T* vector, T* out) const {
  with_steps(panel, [&](const auto* step) {
    for (const Slice& slice : panel.slices) {
      const auto* end = step + slice.steps;
      if constexpr (std::is_same_v<T, double>) {  // two lines to a register
        std::array<Double2, kLines / 2> sums{};
        for (; step < end; ++step) {
          prefetch_step(step, ahead);
          for (int l = 0; l < kLines; l += 2) {
            sums[l / 2] += Double2{step->values[l], step->values[l + 1]} *
                           Double2{vector[step->inner[l]], vector[step->inner[l + 1]]};
          }
        }
        for (int l = 0; l < kLines; ++l) out[slice.outer[l]] += sums[l / 2][l % 2];
      } else {
        std::array<T, kLines> sums{};
        for (; step < end; ++step) {
          prefetch_step(step, ahead);
          for (int l = 0; l < kLines; ++l) sums[l] += step->values[l] * vector[step->inner[l]];
        }
        for (int l = 0; l < kLines; ++l) out[slice.outer[l]] += sums[l];
      }
    }
  });
}

template <class T>
void SlicedMatrix::scatter(const Panel& panel, Index ahead, const T* factors, T* out) const {
  with_steps(panel, [&](const auto* step) {
    for (const Slice& slice : panel.slices) {
      std::array<T, kLines> own{};
      for (int l = 0; l < kLines; ++l) own[l] = factors[slice.outer[l]];
      for (const auto* end = step + slice.steps; step < end; ++step) {
        prefetch_step(step, ahead);
        for (int l = 0; l < kLines; ++l) out[step->inner[l]] += step->values[l] * own[l];
      }
    }
  });
}

template <class T>
void SlicedMatrix::multiply(Index panel, const T* coef, T* out) const {
  by_rows_ ? gather(panels_[panel], kStepsAhead, coef, out)
           : scatter(panels_[panel], kStepsAhead, coef, out);
}

template <class T>
void SlicedMatrix::correlate(Index panel, const T* vector, T* out) const {
  const Panel& own = panels_[panel];
  // This panel is in the cache since `multiply`, which leaves time to fetch the next.
  const Index next = panel + 1 < std::ssize(panels_)
                         ? panels_[panel + 1].first_step - own.first_step
                         : kStepsAhead;
  by_rows_ ? scatter(own, next, vector, out) : gather(own, kStepsAhead, vector, out);
}

template void SlicedMatrix::multiply(Index, const double*, double*) const;
template void SlicedMatrix::multiply(Index, const Double2*, Double2*) const;
template void SlicedMatrix::correlate(Index, const double*, double*) const;
template void SlicedMatrix::correlate(Index, const Double2*, Double2*) const;

}  // namespace gramfit::detail
