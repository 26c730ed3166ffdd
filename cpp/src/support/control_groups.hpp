// The limits that Linux's control groups, of version 1 or 2, put on this process.
#pragma once

#include <string>
#include <vector>

namespace gramfit::detail {

/// The groups that this process is in, and those above them, whose limits bind it too.
class ControlGroups {
 public:
  /// `root` goes before every path that is read.
  explicit ControlGroups(const std::string& root = "");

  /// The least quota of processor time, in cores. Infinite if there is none.
  [[nodiscard]] double cores() const;
  /// The least limit on memory. Infinite, or far beyond any machine's, if there is none.
  [[nodiscard]] double bytes() const;

 private:
  std::vector<std::string> cpu_folders_;
  std::vector<std::string> memory_folders_;
};

}  // namespace gramfit::detail
