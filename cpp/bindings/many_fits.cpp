// A fit for each group or window.
#include "convert.hpp"

namespace gramfit::bindings {
namespace {

using Codes = py::array_t<std::int32_t, py::array::c_style | py::array::forcecast>;

/// An array that takes over the values, without a copy.
template <class T>
py::array_t<T> adopt(Results<T>&& values) {
  auto owner = std::make_unique<Results<T>>(std::move(values));
  const Results<T>& kept = *owner;
  const py::capsule base(owner.get(), [](void* held) { delete static_cast<Results<T>*>(held); });
  std::ignore = owner.release();
  return py::array_t<T>(std::ssize(kept), kept.data(), base);
}

py::dict to_dict(Fits& fits) {
  return py::dict("coef"_a = adopt(std::move(fits.coef)),
                  "intercept"_a = adopt(std::move(fits.intercept)),
                  "r2"_a = adopt(std::move(fits.r2)), "n_rows"_a = adopt(std::move(fits.rows)),
                  "stderr"_a = adopt(std::move(fits.standard_error)),
                  "undetermined"_a = fits.undetermined, "unconverged"_a = fits.unconverged);
}

py::dict to_dict(GroupFits&& fits) {
  py::dict parts = to_dict(fits);
  parts["special"] = to_array(fits.special);
  parts["equations"] = to_array(fits.equations);
  return parts;
}

/// Each group's moments, which would be slow to handle as so many Python objects.
struct GroupMoments {
  template <class Change>
  [[nodiscard]] GroupMoments each(const Change& change) const {
    GroupMoments changed;
    for (const Moments& moments : groups) changed.groups.push_back(change(moments));
    return changed;
  }

  /// Adds each of the other groups to the one at its place. A place at the end adds a group.
  void add(const GroupMoments& other, const Indices& places) {
    if (places.size() != std::ssize(other.groups)) throw py::value_error("give each group a place");
    for (Index g = 0; const Index place : to_span(places)) {
      const Moments& part = other.groups[g++];
      place == std::ssize(groups) ? groups.push_back(part) : void(groups.at(place) += part);
    }
  }

  std::vector<Moments> groups;
};

}  // namespace

void bind_many_fits(py::module_& module) {
  py::module_ many = module.def_submodule("many_fits");
  py::class_<GroupMoments>(many, "GroupMoments")
      .def(py::init<std::vector<Moments>>())
      .def_static("read",
                  [](const HeldData& held, const Codes& groups, Index count, int threads) {
                    const auto codes = to_span(groups);
                    return released(threads, [&](const Execution& how) {
                      return GroupMoments{MomentsReader(how).read_groups(held.data, codes, count)};
                    });
                  })
      .def("add", &GroupMoments::add)
      .def("take",
           [](const GroupMoments& self, const Indices& places) {
             GroupMoments some;
             for (const Index place : to_span(places)) some.groups.push_back(self.groups.at(place));
             return some;
           })
      .def("select",
           [](const GroupMoments& self, const std::vector<Index>& features) {
             return self.each([&](const Moments& one) { return one.select(features); });
           })
      .def("with_baselines",
           [](const GroupMoments& self, const std::vector<std::pair<Index, Index>>& runs) {
             return self.each([&](const Moments& one) { return with_baselines(one, runs); });
           })
      .def("fit",
           [](const GroupMoments& self, const Options& options, bool errors, int threads) {
             return to_dict(released(threads, [&](const Execution& how) {
               return fit_groups(self.groups, options, errors, how);
             }));
           })
      .def("__reduce__", [](const py::object& self) {
        return py::make_tuple(py::type::of(self),
                              py::make_tuple(self.cast<const GroupMoments&>().groups));
      });

  many.def("fit_groups", [](const HeldData& held, const Codes& groups, Index count,
                            const Options& options, bool errors, int threads) {
    const auto codes = to_span(groups);
    return to_dict(released(threads, [&](const Execution& how) {
      return fit_groups(held.data, codes, count, options, errors, how);
    }));
  });

  many.def("predict_groups", [](const py::object& x, const Codes& groups, const Doubles& coef,
                                const Doubles& intercept, const Indices& special,
                                const Doubles& equations, int threads) {
    const MatrixView view = to_matrix(x);
    const auto codes = to_span(groups);
    GroupPredictor model;
    model.coef = to_span(coef);
    model.intercept = to_span(intercept);
    model.special = to_span(special);
    model.equations = to_span(equations);
    return adopt(released(
        threads, [&](const Execution& how) { return predict_groups(view, codes, model, how); }));
  });

  many.def("fit_rolling",
           [](const HeldData& held, std::optional<double> length, std::optional<double> half_life,
              std::optional<Index> min_rows, const std::optional<Indices>& ticks,
              const std::optional<Doubles>& times, const std::optional<Codes>& units,
              const Options& options, bool errors, int threads) {
             Windows windows{length, half_life, min_rows};
             if (ticks) windows.time = to_span(*ticks);
             if (times) windows.time = to_span(*times);
             if (units) windows.units = to_span(*units);
             RollingFits fits = released(threads, [&](const Execution& how) {
               return fit_rolling(held.data, windows, options, errors, how);
             });
             py::dict parts = to_dict(fits);
             parts["forecast"] = adopt(std::move(fits.forecast));
             return parts;
           });
}

}  // namespace gramfit::bindings
