#include "support/control_groups.hpp"

#include <algorithm>
#include <fstream>
#include <limits>
#include <sstream>

namespace gramfit::detail {
namespace {

constexpr double kUnlimited = std::numeric_limits<double>::infinity();

bool lists(const std::string& names, const std::string& name) {
  return ("," + names + ",").find("," + name + ",") != std::string::npos;
}

/// Whether a path is a folder, or lies in it. Neither ends in a slash.
bool within(const std::string& path, const std::string& folder) {
  return (path + "/").starts_with(folder + "/");
}

std::string without_slash(std::string path) {
  if (path.ends_with('/')) path.pop_back();
  return path;
}

struct Membership {
  bool version_1 = false;
  std::string group;
};

/// Lines are "4:cpu,cpuacct:/a/b". Version 2's is "0::/a/b", and has the remaining controllers.
Membership membership(const std::string& root, const std::string& controller) {
  Membership found;
  std::ifstream file(root + "/proc/self/cgroup");
  std::string id;
  std::string controllers;
  std::string group;
  while (std::getline(file, id, ':') && std::getline(file, controllers, ':') &&
         std::getline(file, group)) {
    if (lists(controllers, controller)) return {true, without_slash(group)};
    if (controllers.empty()) found.group = without_slash(group);
  }
  return found;
}

/// The folders of a controller's group and of its ancestors, as far up as is mounted.
std::vector<std::string> folders_of(const std::string& root, const std::string& controller) {
  const auto [version_1, group] = membership(root, controller);
  std::vector<std::string> folders;
  std::ifstream mounts(root + "/proc/self/mountinfo");
  // Lines are "id parent device top place options... - type source controllers".
  for (std::string line; std::getline(mounts, line);) {
    const auto tail = line.find(version_1 ? " - cgroup " : " - cgroup2 ");
    if (tail == std::string::npos) continue;
    if (version_1 && !lists(line.substr(line.rfind(' ') + 1), controller)) continue;
    std::string skipped;
    std::string top;
    std::string place;
    std::istringstream(line) >> skipped >> skipped >> skipped >> top >> place;
    top = without_slash(top);
    // A container mounts its own group as the top, so only the rest of the name is a path.
    std::string rest = within(group, top) ? group.substr(top.size()) : "";
    place.insert(0, root);
    for (; !rest.empty(); rest.resize(rest.rfind('/'))) folders.push_back(place + rest);
    folders.push_back(place);
  }
  return folders;
}

/// The first number, divided by the second if there is one. "max", -1 and no file mean no limit.
double read_limit(const std::string& path) {
  std::ifstream file(path);
  double amount = 0;
  double period = 0;
  if (!(file >> amount) || amount <= 0) return kUnlimited;
  return file >> period ? amount / period : amount;
}

}  // namespace

ControlGroups::ControlGroups(const std::string& root)
    : cpu_folders_(folders_of(root, "cpu")), memory_folders_(folders_of(root, "memory")) {}

double ControlGroups::cores() const {
  double least = kUnlimited;
  for (const std::string& folder : cpu_folders_) {
    least = std::min(least, read_limit(folder + "/cpu.max"));
    const double period = read_limit(folder + "/cpu.cfs_period_us");
    if (period == kUnlimited) continue;
    least = std::min(least, read_limit(folder + "/cpu.cfs_quota_us") / period);
  }
  return least;
}

double ControlGroups::bytes() const {
  double least = kUnlimited;
  for (const std::string& folder : memory_folders_) {
    least = std::min(
        {least, read_limit(folder + "/memory.max"), read_limit(folder + "/memory.limit_in_bytes")});
  }
  return least;
}

}  // namespace gramfit::detail
