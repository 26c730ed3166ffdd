// Data, its moments, and sums of squares.
#include <algorithm>
#include <iterator>
#include <tuple>

#include "arrow.hpp"
#include "convert.hpp"

#if !defined(_WIN32)
#include <unistd.h>
#endif

namespace gramfit::bindings {
namespace {

/// Changes in a forked child. Windows has no fork.
Index process_id() {
#if defined(_WIN32)
  return 0;
#else
  return getpid();
#endif
}

/// Whether each of the first three rows differs from the third after it, in every column. False too
/// if that cannot be told at a glance.
bool first_rows_differ(const DenseView& block) {
  if (block.rows < 6 || !block.pieces.empty() || block.gaps.marks != nullptr) return false;
  const auto differ = [&]<class T>(const T* cells) {
    for (Index j = 0; j < block.cols; ++j) {
      const T* column = cells + j * block.col_stride;
      for (Index i = 0; i < 3; ++i) {
        if (column[i * block.row_stride] == column[(i + 3) * block.row_stride]) return false;
      }
    }
    return true;
  };
  switch (block.element) {
    case Element::f64:
      return differ(static_cast<const double*>(block.data));
    case Element::f32:
      return differ(static_cast<const float*>(block.data));
    case Element::i64:
      return differ(static_cast<const std::int64_t*>(block.data));
    default:
      return false;
  }
}

/// Closing it ends its threads, however long a traceback keeps the object.
struct Reader {
  void close() {
    // A forked child has none of the threads, and would wait for them for ever.
    if (process_id() != process) std::ignore = open.release();
    open.reset();
  }

  std::unique_ptr<MomentsReader> open;
  Index process = process_id();
};

std::optional<DenseView> to_weights(const py::object& weights) {
  return weights.is_none() ? std::nullopt : std::optional(to_dense(weights));
}

std::vector<double> to_vector(const py::handle& values) {
  const auto array = py::cast<Doubles>(values);
  return {array.data(), array.data() + array.size()};
}

py::dict to_dict(const Moments& moments, bool compact) {
  MomentsRecord record = moments.record(compact);
  std::ranges::copy(record.target_epsilon, std::back_inserter(record.epsilon));
  const py::dict fields("features"_a = record.features, "targets"_a = record.targets,
                        "rows"_a = record.rows, "log_weight"_a = record.log_weight,
                        "epsilon"_a = to_array(record.epsilon), "high"_a = to_array(record.high),
                        "low"_a = to_array(record.low));
  if (record.levels > 0) fields["levels"] = py::make_tuple(record.first_level, record.levels);
  return fields;
}

Moments from_dict(const py::dict& record) {
  MomentsRecord parts{record["features"].cast<Index>(), record["targets"].cast<Index>(),
                      record["rows"].cast<Index>(),     record["log_weight"].cast<double>(),
                      to_vector(record["epsilon"]),     to_vector(record["high"]),
                      to_vector(record["low"])};
  if (record.contains("levels")) {
    std::tie(parts.first_level, parts.levels) = record["levels"].cast<std::pair<Index, Index>>();
  }
  if (parts.features >= 0 && parts.features < std::ssize(parts.epsilon)) {
    parts.target_epsilon.assign(parts.epsilon.begin() + parts.features, parts.epsilon.end());
    parts.epsilon.resize(parts.features);
  }
  return Moments(parts);
}

}  // namespace

void bind_data(py::module_& module) {
  py::class_<ArrowColumn>(module, "ArrowColumn").def(py::init<const py::capsule&>());

  py::class_<HeldData>(module, "Data")
      .def(py::init([](const py::object& x, const py::object& y, const py::object& weights,
                       bool skip_zero_weight) {
        return HeldData{{to_matrix(x), to_dense(y), to_weights(weights), skip_zero_weight},
                        Owned(py::make_tuple(x, y, weights).release().ptr())};
      }))
      .def_property_readonly("first_rows_differ", [](const HeldData& held) {
        const MatrixView& x = held.data.x;
        return !x.blocks().empty() && std::ranges::all_of(x.blocks(), first_rows_differ) &&
               first_rows_differ(held.data.y);
      });

  py::class_<Moments>(module, "Moments")
      .def(py::init(&from_dict))
      .def_static("from_data",
                  [](const HeldData& held, int threads) {
                    return released(threads, [&](const Execution& execution) {
                      return Moments::from_data(held.data, execution);
                    });
                  })
      .def_property_readonly("features", &Moments::features)
      .def_property_readonly("targets", &Moments::targets)
      .def_property_readonly("rows", &Moments::rows)
      .def_property_readonly("weight", &Moments::weight)
      .def_property_readonly("means", [](const Moments& self) { return to_array(self.means()); })
      .def("select", [](const Moments& self,
                        const std::vector<Index>& chosen) { return self.select(chosen); })
      .def("with_baselines",
           [](const Moments& self, const std::vector<std::pair<Index, Index>>& runs) {
             return with_baselines(self, runs);
           })
      .def("with_fixed_coefficients",
           [](const Moments& self, const std::vector<Index>& features,
              const std::vector<double>& values) {
             return with_fixed_coefficients(self, features, values);
           })
      .def("slack_features",
           [](const Moments& self, Index target, const std::vector<double>& coef, bool intercept) {
             return slack_features(self, target, coef, intercept);
           })
      .def("record", &to_dict, "compact"_a = false)
      .def("__add__", [](const Moments& self, const Moments& other) { return self + other; })
      .def("__reduce__", [](const py::object& self) {
        return py::make_tuple(py::type::of(self), py::make_tuple(self.attr("record")(true)));
      });

  py::class_<Reader>(module, "Reader")
      .def(py::init([](int threads) {
        return Reader{std::make_unique<MomentsReader>(interruptible(threads))};
      }))
      .def("__call__",
           [](const Reader& self, const HeldData& held) {
             if (!self.open) throw py::value_error("the reader is closed");
             const GilReleased free;
             return self.open->read(held.data);
           })
      .def("read_folds",
           [](const Reader& self, const HeldData& held, Index folds, Index first_row,
              std::optional<Index> consecutive_rows) {
             if (!self.open) throw py::value_error("the reader is closed");
             const GilReleased free;
             const auto groups = assign_folds(held.data, {folds, first_row, consecutive_rows});
             return self.open->read_groups(held.data, groups, folds);
           })
      .def("close", &Reader::close);

  module.def("validate", &validate);

  module.def("complete_rows", [](const py::object& x, int threads) {
    const MatrixView view = to_matrix(x);
    return to_array(released(threads, [&](const auto& how) { return complete_rows(view, how); }));
  });

  py::class_<SumsOfSquares>(module, "SumsOfSquares")
      .def_readonly("rss", &SumsOfSquares::rss)
      .def_readonly("ess", &SumsOfSquares::ess)
      .def_readonly("tss", &SumsOfSquares::tss)
      .def_readonly("weight", &SumsOfSquares::weight)
      .def_readonly("rows", &SumsOfSquares::rows);

  module.def("sums_of_squares", [](const py::object& y, const py::object& fitted,
                                   const py::object& weights, int threads) {
    const DenseView observed = to_dense(y);
    const DenseView predicted = to_dense(fitted);
    const auto weighted = to_weights(weights);
    return released(threads, [&](const Execution& execution) {
      return sums_of_squares(observed, predicted, weighted, execution);
    });
  });
}

}  // namespace gramfit::bindings
