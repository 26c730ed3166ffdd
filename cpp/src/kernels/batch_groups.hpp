// The sums of groups whose rows come in any order, and their fits.
#pragma once

#include "kernels/batch_solve.hpp"

namespace gramfit::detail {
namespace {

constexpr Index padded_length(Index length) { return (length + kPadding - 1) & -kPadding; }

/// Adds to one register of each of N lines of the sums: the one from column b, in lines from a.
template <int N>
GRAMFIT_INLINE void add_tile(const GroupedRows& in, const GroupRun& run, Index a, Index b,
                             double* first_line) {
  const Index pitch = padded_length(a + 1);
  Vec sums[N];
  for (int r = 0; r < N; ++r) sums[r] = load(first_line + r * pitch + b);
  for (Index k = 0; k < run.count; ++k) {
    const double* row = in.rows.high + run.rows[k] * in.rows.stride;
    const Vec part = load(row + b) * in.weights[run.rows[k]];
    for (int r = 0; r < N; ++r) sums[r] = multiply_add(part, splat(row[a + r]), sums[r]);
  }
  for (int r = 0; r < N; ++r) store(first_line + r * pitch + b, sums[r]);
}

/// For a width of W, or any if W is zero.
template <int W>
Index add_rows_of(const GroupRecords records, const GroupedRows in) {
  constexpr Index kRunsAhead = 12;
  const Index width = W > 0 ? W : records.width;
  Index fetched = 0;
  Index due = 0;
  for (Index r = 0; r < in.count; ++r) {
    if (r + kRunsAhead < in.count) {
      const double* next = records.cells + in.runs[r + kRunsAhead].group * records.stride;
      for (Index line = 0; line <= lesser(width, kPadding); ++line) {
        __builtin_prefetch(next + line * kPadding, 1);
      }
    }
    const GroupRun run = in.runs[r];
    double* shift = records.cells + run.group * records.stride;
    for (Index k = 0; k < run.count; ++k) {
      double* row = in.rows.high + run.rows[k] * in.rows.stride;
      for (Index b = 0; b < width; b += kLanes) store(row + b, load(row + b) - load(shift + b));
      // Twice the row's own size, since another thread may take every other row.
      for (due += 2 * width * Index{sizeof(double)}; due > 0 && fetched < in.ahead.count;
           due -= kAheadBytes, ++fetched) {
        for (Index at = 0; at < kAheadBytes; at += kCacheLine) {
          prefetch(in.ahead.segments[fetched], at);
        }
      }
    }
    double* lines = shift + padded_length(width);
    for (Index top = 0; top < width; top += kPadding) {
      const Index end = lesser(top + kPadding, width);
      for (Index b = 0; b < end; b += kLanes) {
        const Index a = b > top ? b : top;
        with_constant<kPadding>(end - a, [&]<int N>() {
          add_tile<N>(in, run, a, b, lines + (a - top) * (top + kPadding));
        });
      }
      lines += kPadding * (top + kPadding);
    }
  }
  return fetched;
}

__attribute__((flatten)) Index add_rows(const GroupRecords& records, const GroupedRows& rows) {
  if (records.width > kPadding) return add_rows_of<0>(records, rows);
  Index fetched = 0;
  with_constant<kPadding>(records.width, [&]<int W>() { fetched = add_rows_of<W>(records, rows); });
  return fetched;
}

void solve_groups(const GroupRecords& records, Index count, const BatchModel& model,
                  const BatchResults& results, double* workspace) {
  LaneSolver<0> solver(model, reinterpret_cast<Vec*>(workspace));
  for (Index first = 0; first < count; first += kLanes) {
    const Index some = lesser(count - first, kLanes);
    for (int lane = 0; lane < some; ++lane) {
      const double* line = records.cells + (first + lane) * records.stride;
      for (Index a = 1; a < records.width; ++a) solver.shift()[a - 1][lane] = line[a];
      line += padded_length(records.width);
      for (Index a = 0; a < records.width; line += padded_length(++a)) {
        for (Index b = 0; b <= a; ++b) solver.sums()[triangle(a) + b][lane] = line[b];
      }
    }
    solver.solve(results, first, some, splat(1));
  }
}

}  // namespace
}  // namespace gramfit::detail
