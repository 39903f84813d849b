#include "tuner/gpu/channel.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>

namespace kgen::tuner {

Channel::~Channel() { close(socket_); }

void Channel::write(const void* data, size_t size) const {
  for (size_t done = 0; done < size;) {
    const ssize_t count = TEMP_FAILURE_RETRY(
        ::send(socket_, static_cast<const char*>(data) + done, size - done, MSG_NOSIGNAL));
    if (count < 0) return;
    done += count;
  }
}

bool Channel::read(void* data, size_t size) const {
  for (size_t done = 0; done < size;) {
    const ssize_t count =
        TEMP_FAILURE_RETRY(recv(socket_, static_cast<char*>(data) + done, size - done, 0));
    if (count <= 0) return false;
    done += count;
  }
  return true;
}

void Channel::send(const Bytes& message) const {
  const uint64_t size = message.size();
  write(&size, sizeof size);
  write(message.data(), size);
}

bool Channel::wait(double seconds) const {
  pollfd watched{.fd = socket_, .events = POLLIN};
  const int milliseconds = static_cast<int>(std::min<double>(seconds * 1000, INT_MAX));
  return TEMP_FAILURE_RETRY(poll(&watched, 1, milliseconds)) != 0;
}

std::optional<Bytes> Channel::receive() const {
  uint64_t size = 0;
  if (!read(&size, sizeof size)) return std::nullopt;
  Bytes message(size);
  if (!read(message.data(), size)) return std::nullopt;
  return message;
}

}  // namespace kgen::tuner
